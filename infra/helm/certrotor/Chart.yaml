apiVersion: v2
name: certrotor
description: Keeps webhook certificates valid, as a hub, in one cluster, or as another chart's hooks
type: application
version: 0.2.0
appVersion: 0.2.0
