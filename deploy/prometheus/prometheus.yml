global:
  scrape_interval: 1m
  evaluation_interval: 1m

rule_files:
  - limnocast.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: limnocast
    static_configs:
      - targets: ["127.0.0.1:8470"]
    # From another machine, reading needs the token.
    # authorization:
    #   credentials_file: /etc/prometheus/limnocast.token
