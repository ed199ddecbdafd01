apiVersion: v2
name: dropgate
description: A contract gate for Kafka
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
