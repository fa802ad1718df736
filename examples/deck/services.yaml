_format_version: "3.0"

upstreams:
  - name: payments.pool.example
    targets:
      - target: 127.0.0.1:9101
      - target: 127.0.0.1:9102

services:
  - name: payments
    host: payments.pool.example
    path: /v2
    plugins:
      - name: basic-auth
        config:
          hide_credentials: true
    routes:
      - name: payments
        hosts: [api.bank.example]
        paths: [/payments]
        methods: [GET, POST]

  - name: rates
    url: http://127.0.0.1:9103

routes:
  - name: rates
    service:
      name: rates
    hosts: [api.bank.example]
    paths: [/rates]
    plugins:
      - name: rate-limiting
        _config: standard-limit
