# certrotor on AWS Lambda, for osls 4. docs/running.md has the steps.
service: certrotor
frameworkVersion: '4'
configValidationMode: error

# Checks and packages the configuration, and names its tokens. `npm run build` makes it.
plugins:
  - ./dist/bundle/lambda/osls-plugin.js

# Give each as --param NAME=VALUE, or change it here. Lists have commas and no spaces.
params:
  default:
    # It must list `clusters`, and name the `hub` if a source or an issuer reads one.
    config: certrotor.yaml
    # Files and folders that the configuration reads. They are packaged with it.
    files: ''
    # The secrets in Secrets Manager that the functions may read.
    secretsPrefix: certrotor/clusters/
    # Where the values of {env: NAME} are kept, as plain text.
    tokensPrefix: certrotor/tokens/
    # An EventBridge expression. Three of its intervals must fit in each renewBefore.
    schedule: rate(5 minutes)
    # true adds the queue, the worker and the dead-letter queue.
    fanOut: 'false'
    # From 2 to 1000.
    maxWorkers: '10'
    # For private API endpoints. The subnets also need a route to the AWS services in use.
    subnets: ''
    securityGroups: ''
    # The ARN of an SNS topic. Without it, the alarms notify nobody.
    alarmTopic: ''
    # The thresholds of the two alarms on expiry. The first is by default a week, or half the
    # shortest renewBefore. Lower it for a lifetime that the configuration does not give.
    expirySeconds: ''
    credentialExpirySeconds: '86400'
    # How long without a sweep is an alarm: a multiple of 60, longer than the schedule's interval.
    # Default: two intervals, and at least 1800. No alarm looks back further than a week.
    silenceSeconds: ''
    # For all senders together, since a request without a credential costs an invocation too.
    eventsPerSecond: '20'
    # Reserves this many instances for events, and one for the schedule, which slow events could
    # otherwise crowd out. Off, since Lambda refuses to leave an account under 100 unreserved.
    eventConcurrency: ''

provider:
  name: aws
  runtime: nodejs24.x
  architecture: arm64
  memorySize: 512
  logRetentionInDays: 30
  versionFunctions: false
  environment:
    CERTROTOR_CONFIG: ${param:config}
    CERTROTOR_DEPLOYMENT: ${self:custom.deployment}

# Only what is named goes in, so a kubeconfig or key that lies about stays out.
package:
  excludeDevDependencies: false
  patterns:
    - '!**'
    - dist/bundle/lambda/**

functions:
  scheduled:
    handler: dist/bundle/lambda/scheduled.handler
    role: ScheduledRole
    timeout: 240
    # The next run is the retry.
    maximumRetryAttempts: 0
    maximumEventAge: 300
    environment:
      CERTROTOR_QUEUE_URL: !If [FanOut, !Ref Queue, '']
    events:
      - schedule: ${param:schedule}

  event:
    handler: dist/bundle/lambda/event.handler
    role: EventRole
    timeout: 29
    events:
      - httpApi: POST /

  worker:
    handler: dist/bundle/lambda/worker.handler
    role: WorkerRole
    condition: FanOut
    timeout: 120

custom:
  deployment: ${self:service}-${sls:stage}

  # Read by the plugin.
  checked:
    config: ${param:config}
    files: ${param:files}
    tokensPrefix: ${param:tokensPrefix}
    secretsPrefix: ${param:secretsPrefix}
    fanOut: ${param:fanOut}
    subnets: ${param:subnets}
    securityGroups: ${param:securityGroups}
    schedule: ${param:schedule}
    expirySeconds: ${param:expirySeconds}
    silenceSeconds: ${param:silenceSeconds}
    eventsPerSecond: ${param:eventsPerSecond}
    eventConcurrency: ${param:eventConcurrency}

  trustLambda:
    Version: '2012-10-17'
    Statement:
      - Effect: Allow
        Principal: { Service: lambda.amazonaws.com }
        Action: sts:AssumeRole

  # What each function needs in order to reach the clusters. The plugin adds a policy with what the
  # configuration calls for: its EKS roles, its EKS hub, and listing Secrets Manager.
  reachClusters:
    PolicyName: clusters
    PolicyDocument:
      Version: '2012-10-17'
      Statement:
        - Effect: Allow
          Action: secretsmanager:GetSecretValue
          Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${param:secretsPrefix}*
        - !If
          - InVpc
          - Effect: Allow
            Action: ${self:custom.networkActions}
            Resource: '*'
          - !Ref AWS::NoValue
        # Lambda needs those to attach the function to the VPC. The function's own code does not.
        - !If
          - InVpc
          - Effect: Deny
            Action: ${self:custom.networkActions}
            Resource: '*'
            Condition: { 'Null': { lambda:SourceFunctionArn: 'false' } }
          - !Ref AWS::NoValue

  networkActions:
    - ec2:CreateNetworkInterface
    - ec2:DeleteNetworkInterface
    - ec2:DescribeNetworkInterfaces
    - ec2:DescribeSubnets
    - ec2:AssignPrivateIpAddresses
    - ec2:UnassignPrivateIpAddresses

  network:
    Properties:
      VpcConfig: !If
        - InVpc
        - SubnetIds: !Split [',', '${param:subnets}']
          SecurityGroupIds: !Split [',', '${param:securityGroups}']
        - !Ref AWS::NoValue

  notify: !If [HasAlarmTopic, ['${param:alarmTopic}'], []]
  ownMetrics: [{ Name: Deployment, Value: '${self:custom.deployment}' }]

resources:
  Conditions:
    FanOut: !Equals ['${param:fanOut}', 'true']
    InVpc: !Not [!Equals ['${param:subnets}', '']]
    HasAlarmTopic: !Not [!Equals ['${param:alarmTopic}', '']]

  extensions:
    ScheduledLambdaFunction: ${self:custom.network}
    EventLambdaFunction: ${self:custom.network}
    WorkerLambdaFunction: ${self:custom.network}
    # A request without a credential costs an invocation too, from the quota that the schedule needs.
    HttpApiStage:
      Properties:
        DefaultRouteSettings:
          ThrottlingRateLimit: ${param:eventsPerSecond}
          ThrottlingBurstLimit: ${param:eventsPerSecond}

  Resources:
    ScheduledRole:
      Type: AWS::IAM::Role
      Properties:
        AssumeRolePolicyDocument: ${self:custom.trustLambda}
        Policies:
          - ${self:custom.reachClusters}
          - PolicyName: own
            PolicyDocument:
              Version: '2012-10-17'
              Statement:
                - Effect: Allow
                  Action: [logs:CreateLogStream, logs:PutLogEvents]
                  Resource: !GetAtt ScheduledLogGroup.Arn
                - !If
                  - FanOut
                  - Effect: Allow
                    Action: sqs:SendMessage
                    Resource: !GetAtt Queue.Arn
                  - !Ref AWS::NoValue

    EventRole:
      Type: AWS::IAM::Role
      Properties:
        AssumeRolePolicyDocument: ${self:custom.trustLambda}
        Policies:
          - ${self:custom.reachClusters}
          - PolicyName: own
            PolicyDocument:
              Version: '2012-10-17'
              Statement:
                - Effect: Allow
                  Action: [logs:CreateLogStream, logs:PutLogEvents]
                  Resource: !GetAtt EventLogGroup.Arn

    WorkerRole:
      Type: AWS::IAM::Role
      Condition: FanOut
      Properties:
        AssumeRolePolicyDocument: ${self:custom.trustLambda}
        Policies:
          - ${self:custom.reachClusters}
          - PolicyName: own
            PolicyDocument:
              Version: '2012-10-17'
              Statement:
                - Effect: Allow
                  Action: [logs:CreateLogStream, logs:PutLogEvents]
                  Resource: !GetAtt WorkerLogGroup.Arn
                - Effect: Allow
                  Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                  Resource: !GetAtt Queue.Arn

    Queue:
      Type: AWS::SQS::Queue
      Condition: FanOut
      Properties:
        SqsManagedSseEnabled: true
        # Six times the worker's timeout, as AWS advises.
        VisibilityTimeout: 720
        RedrivePolicy:
          deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn
          maxReceiveCount: 3

    DeadLetterQueue:
      Type: AWS::SQS::Queue
      Condition: FanOut
      Properties:
        SqsManagedSseEnabled: true
        # Nothing consumes these, so their expiry is what clears the alarm. It counts from the first
        # send, and the three tries take 36 minutes.
        MessageRetentionPeriod: 7200

    WorkerSource:
      Type: AWS::Lambda::EventSourceMapping
      Condition: FanOut
      Properties:
        EventSourceArn: !GetAtt Queue.Arn
        FunctionName: !Ref WorkerLambdaFunction
        BatchSize: 10
        FunctionResponseTypes: [ReportBatchItemFailures]
        ScalingConfig:
          MaximumConcurrency: ${param:maxWorkers}

    # The plugin gives this alarm, the next two and SilenceAlarm periods that suit the schedule.
    FailuresAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        AlarmDescription: A certificate is broken or a cluster is unreachable. Run certrotor status.
        Namespace: certrotor
        MetricName: Failures
        Dimensions: ${self:custom.ownMetrics}
        Statistic: Sum
        ComparisonOperator: GreaterThanThreshold
        Threshold: 0
        TreatMissingData: ignore
        AlarmActions: ${self:custom.notify}

    UnreachedAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        AlarmDescription: Sweeps run out of time. Set fanOut=true, or raise concurrency.
        Namespace: certrotor
        MetricName: Unreached
        Dimensions: ${self:custom.ownMetrics}
        Statistic: Sum
        ComparisonOperator: GreaterThanThreshold
        Threshold: 0
        TreatMissingData: ignore
        AlarmActions: ${self:custom.notify}

    UnknownAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        AlarmDescription: Something cannot be seen, or is left out. Run certrotor status.
        Namespace: certrotor
        MetricName: Unknown
        Dimensions: ${self:custom.ownMetrics}
        Statistic: Sum
        ComparisonOperator: GreaterThanThreshold
        Threshold: 0
        TreatMissingData: ignore
        AlarmActions: ${self:custom.notify}

    # The plugin gives it a threshold that suits the lifetimes.
    ExpiryAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        AlarmDescription: A certificate expires soon and has not been renewed. Run certrotor status.
        Namespace: certrotor
        MetricName: SecondsToExpiry
        Dimensions: ${self:custom.ownMetrics}
        Statistic: Minimum
        Period: 300
        EvaluationPeriods: 1
        ComparisonOperator: LessThanThreshold
        TreatMissingData: ignore
        AlarmActions: ${self:custom.notify}

    CredentialExpiryAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        AlarmDescription: A cluster's credential expires soon and has not been renewed. Run certrotor status.
        Namespace: certrotor
        MetricName: SecondsToCredentialExpiry
        Dimensions: ${self:custom.ownMetrics}
        Statistic: Minimum
        Period: 300
        EvaluationPeriods: 1
        ComparisonOperator: LessThanThreshold
        Threshold: ${param:credentialExpirySeconds}
        TreatMissingData: ignore
        AlarmActions: ${self:custom.notify}

    SilenceAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        AlarmDescription: No sweep has finished lately, so nothing is being renewed.
        Namespace: certrotor
        MetricName: Sweeps
        Dimensions: ${self:custom.ownMetrics}
        Statistic: Sum
        ComparisonOperator: LessThanThreshold
        Threshold: 1
        TreatMissingData: breaching
        AlarmActions: ${self:custom.notify}

    ScheduledErrorsAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        AlarmDescription: The scheduled function failed. Its log has the cause.
        Namespace: AWS/Lambda
        MetricName: Errors
        Dimensions: [{ Name: FunctionName, Value: !Ref ScheduledLambdaFunction }]
        Statistic: Sum
        Period: 300
        EvaluationPeriods: 1
        ComparisonOperator: GreaterThanThreshold
        Threshold: 0
        TreatMissingData: notBreaching
        AlarmActions: ${self:custom.notify}

    EventErrorsAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        AlarmDescription: The event function failed. Its log has the cause.
        Namespace: AWS/Lambda
        MetricName: Errors
        Dimensions: [{ Name: FunctionName, Value: !Ref EventLambdaFunction }]
        Statistic: Sum
        Period: 300
        EvaluationPeriods: 1
        ComparisonOperator: GreaterThanThreshold
        Threshold: 0
        TreatMissingData: notBreaching
        AlarmActions: ${self:custom.notify}

    DeadLettersAlarm:
      Type: AWS::CloudWatch::Alarm
      Condition: FanOut
      Properties:
        AlarmDescription: A queued request failed three times. The worker's log has the cause.
        Namespace: AWS/SQS
        MetricName: ApproximateNumberOfMessagesVisible
        Dimensions: [{ Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName }]
        Statistic: Maximum
        Period: 300
        EvaluationPeriods: 1
        ComparisonOperator: GreaterThanThreshold
        Threshold: 0
        TreatMissingData: notBreaching
        AlarmActions: ${self:custom.notify}
