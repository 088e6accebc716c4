{{/* What lib/manifests computes, for a chart that cannot run it. A test holds the two equal. */}}

{{/* (list GRANTS NAMESPACE RESOURCE.GROUP NAME VERBS). An empty namespace or name means all. */}}
{{- define "certrotor.allow" -}}
{{- $grants := index . 0 -}}
{{- $scope := get $grants (index . 1) | default dict -}}
{{- $_ := set $grants (index . 1) $scope -}}
{{- range $verb := splitList " " (index . 4) -}}
  {{- $key := printf "%s %s" (index $ 2) $verb -}}
  {{- $_ = set $scope $key (append (get $scope $key | default list) (index $ 3) | uniq) -}}
{{- end -}}
{{- end -}}

{{/* (list TEXT KINDS PLACE) gives the RESOURCE.GROUP of KIND/NAME. KINDS maps each to its spellings. */}}
{{- define "certrotor.resourceOf" -}}
{{- $text := first . -}}
{{- $found := "" -}}
{{- range $resource, $spellings := index . 1 -}}
  {{- $group := (splitn "." 2 $resource)._1 | regexQuoteMeta -}}
  {{- if regexMatch (printf "^(?i:(%s)s?(\\.%s)?)(/[a-z0-9][-.a-z0-9]*){1,2}$" $spellings $group) $text -}}
    {{- $found = $resource -}}
  {{- end -}}
{{- end -}}
{{- $found -}}
{{- if not $found -}}
{{- fail (printf "%s: %q must be KIND/NAME, with one of the kinds %s" (last .) $text (values (index . 1) | sortAlpha | join "|")) -}}
{{- end -}}
{{- end -}}

{{/* (list CONFIG COMMAND) gives {NAMESPACE: {"RESOURCE.GROUP VERB": [NAME]}} as JSON. */}}
{{- define "certrotor.grants" -}}
{{- $config := first . | fromJson -}}
{{- $writes := eq (last .) "reconcile" -}}
{{- $foundByService := dict
  "validatingwebhookconfigurations.admissionregistration.k8s.io" "validatingwebhookconfiguration|vwc"
  "mutatingwebhookconfigurations.admissionregistration.k8s.io" "mutatingwebhookconfiguration|mwc"
  "customresourcedefinitions.apiextensions.k8s.io" "customresourcedefinition|crd"
  "apiservices.apiregistration.k8s.io" "apiservice" -}}
{{- $targets := merge (dict "providers.externaldata.gatekeeper.sh" "provider") $foundByService -}}
{{- $workloads := dict "deployments.apps" "deployment|deploy" "statefulsets.apps" "statefulset|sts" "daemonsets.apps" "daemonset|ds" -}}
{{- $grants := dict -}}
{{- range $index, $certificate := $config.certificates -}}
  {{- $place := printf "hooks.certificates[%d]" $index -}}
  {{- $namespace := dir .secret -}}
  {{- range keys $foundByService -}}
    {{- include "certrotor.allow" (list $grants "" . "" (and $writes (empty $certificate.targets) | ternary "get list patch" "get list")) -}}
  {{- end -}}
  {{- include "certrotor.allow" (list $grants "" "providers.externaldata.gatekeeper.sh" "" "get list") -}}
  {{- include "certrotor.allow" (list $grants "" "services" "" "get") -}}
  {{- range $service := $writes | ternary .service list -}}
    {{- range concat (list "endpointslices.discovery.k8s.io" "pods") (keys $workloads) -}}
      {{- include "certrotor.allow" (list $grants (dir $service) . "" "list") -}}
    {{- end -}}
    {{- if $config.live -}}
      {{- include "certrotor.allow" (list $grants (dir $service) "pods/portforward" "" "get create") -}}
      {{- include "certrotor.allow" (list $grants (dir $service) "pods/proxy" "" "get") -}}
    {{- end -}}
  {{- end -}}
  {{- range .targets -}}
    {{- $resource := include "certrotor.resourceOf" (list . $targets (print $place ".targets")) -}}
    {{- include "certrotor.allow" (list $grants "" $resource (split "/" .)._1 ($writes | ternary "get patch" "get")) -}}
  {{- end -}}
  {{- include "certrotor.allow" (list $grants "" "namespaces" $namespace "get") -}}
  {{- range list (base .secret) (print (base .secret) "-certrotor") -}}
    {{- include "certrotor.allow" (list $grants $namespace "secrets" . ($writes | ternary "get patch" "get delete")) -}}
  {{- end -}}
  {{- if $writes -}}
    {{- include "certrotor.allow" (list $grants $namespace "secrets" "" "create") -}}
    {{- include "certrotor.allow" (list $grants $namespace "events" "" "create") -}}
  {{- else -}}
    {{- include "certrotor.allow" (list $grants $namespace "certificates.cert-manager.io" "" "list") -}}
  {{- end -}}
  {{- if and $writes (ne (toString .restart) "never") -}}
    {{- $onAll := "list get patch" -}}
    {{- range $key, $texts := pick . "restart" "workloads" -}}
      {{- range kindIs "slice" $texts | ternary $texts list -}}
        {{- $onAll = "list" -}}
        {{- $resource := include "certrotor.resourceOf" (list . $workloads (print $place "." $key)) -}}
        {{- include "certrotor.allow" (list $grants $namespace $resource (split "/" .)._1 "get patch") -}}
      {{- end -}}
    {{- end -}}
    {{- range keys $workloads -}}
      {{- include "certrotor.allow" (list $grants $namespace . "" $onAll) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $grants -}}
{{- end -}}

{{/* The rules for one namespace's grants. */}}
{{- define "certrotor.rules" -}}
{{- range $key, $names := . }}
{{- $type := splitn "." 2 (split " " $key)._0 }}
- apiGroups: [{{ index $type "_1" | quote }}]
  resources: [{{ $type._0 }}]
  verbs: [{{ (split " " $key)._1 }}]
  {{- if not (has "" $names) }}
  resourceNames: {{ sortAlpha $names | toJson }}
  {{- end }}
{{- end }}
{{- end -}}

{{/*
An account with the roles for these grants. Takes a dict of root, name, grants, and as YAML the
rest of the metadata: `metadata`, and `bindingMetadata` where the bindings' differs.
*/}}
{{- define "certrotor.account" -}}
{{- $home := .root.Release.Namespace }}
{{- /* Releases in two namespaces may have one name. */}}
{{- $role := printf "%s:%s" $home .name }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote .name }}
  namespace: {{ quote $home }}
  {{- .metadata | nindent 2 }}
{{- range $namespace, $grants := fromJson .grants }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ quote $role }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- $.metadata | nindent 2 }}
rules:
  {{- include "certrotor.rules" $grants | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ quote $role }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- $.bindingMetadata | default $.metadata | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $role }} }
subjects:
  - { kind: ServiceAccount, name: {{ quote $.name }}, namespace: {{ quote $home }} }
{{- end }}
{{- end -}}

{{/* (list CONFIG WATCH) gives the cluster-wide grants of `discovery: {mode: monitor}`, in JSON. */}}
{{- define "certrotor.monitorGrants" -}}
{{- $config := first . -}}
{{- $grants := dict -}}
{{- $listed := last . | ternary "get list watch" "get list" -}}
{{- $verbs := dict
  "validatingwebhookconfigurations.admissionregistration.k8s.io" $listed
  "mutatingwebhookconfigurations.admissionregistration.k8s.io" $listed
  "customresourcedefinitions.apiextensions.k8s.io" $listed
  "apiservices.apiregistration.k8s.io" $listed
  "providers.externaldata.gatekeeper.sh" "get list"
  "services" (last . | ternary $listed "get")
  "namespaces" (empty $config.discovery.namespaceSelector | ternary "get" $listed)
  "endpointslices.discovery.k8s.io" "list"
  "pods" "list"
  "deployments.apps" "list"
  "statefulsets.apps" "list"
  "daemonsets.apps" "list"
  "certificates.cert-manager.io" "get" -}}
{{- if dig "live" true $config -}}
  {{- $verbs = merge $verbs (dict "pods/portforward" "get create" "pods/proxy" "get") -}}
{{- end -}}
{{- range $resource, $each := $verbs -}}
  {{- include "certrotor.allow" (list $grants "" $resource "" $each) -}}
{{- end -}}
{{- toJson (get $grants "") -}}
{{- end -}}
