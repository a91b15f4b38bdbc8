apiVersion: 1
providers:
  - name: limnocast
    type: file
    options:
      path: /var/lib/grafana/dashboards/limnocast
