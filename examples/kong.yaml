# A small shop, in Kong's own format. Try it with: kongtui check -f examples/kong.yaml --against 3.9
_format_version: "3.0"

_ignore:
  - &timeouts
    connect_timeout: 2000
    read_timeout: 10000

upstreams:
  - name: orders.pool.example
    algorithm: least-connections
    targets:
      - target: 127.0.0.1:9001
        weight: 90
      - target: 127.0.0.1:9002
        weight: 10

services:
  - name: orders
    url: http://orders.pool.example/v1
    <<: *timeouts
    retries: 2
    tags: [team-orders]
    plugins:
      - name: key-auth
        config:
          hide_credentials: true
    routes:
      - name: orders
        paths: [/orders]
        methods: [GET, POST]
      - name: order-refunds
        paths: ['~/refunds/\d+$']
        methods: [POST]
        strip_path: false
        plugins:
          - name: acl
            config:
              allow: [staff]

  - name: catalog
    url: http://127.0.0.1:9003
    <<: *timeouts
    tags: [team-catalog]
    routes:
      - name: catalog
        hosts: [shop.example]
        paths: [/catalog]
    plugins:
      - name: cors
        config:
          origins: [https://shop.example]
          max_age: 3600

consumers:
  - username: mobile-app
    keyauth_credentials:
      - key: example-mobile-key
    plugins:
      - name: rate-limiting
        config:
          minute: 600
          policy: local

  - username: support-desk
    custom_id: "1042"
    keyauth_credentials:
      - key: example-support-key
    acls:
      - group: staff

plugins:
  - name: correlation-id
    config:
      header_name: X-Request-Id
      echo_downstream: true
