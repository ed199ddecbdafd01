apiVersion: 1
providers:
  - { name: Dropgate, type: file, options: { path: /etc/grafana/dashboards } }
