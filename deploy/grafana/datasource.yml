# Leave this out if Grafana already knows your Prometheus: the dashboard lets you choose one.
apiVersion: 1
datasources:
  - name: Prometheus (limnocast)
    uid: limnocast-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      timeInterval: 1m # the scrape interval, from which Grafana works out $__rate_interval
