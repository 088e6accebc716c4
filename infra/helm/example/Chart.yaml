apiVersion: v2
name: example
description: A webhook that gets its certificate from certrotor's hooks
version: 0.1.0
dependencies:
  - name: certrotor
    version: 0.2.0
    repository: file://../certrotor
