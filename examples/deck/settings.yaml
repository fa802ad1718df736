# A small bank's API, as a decK folder. These settings hold for every file in it.
# Try it with: kongtui check -f examples/deck --against 3.9
_format_version: "3.0"

_info:
  select_tags: [team-payments]
  defaults:
    service:
      connect_timeout: 2000
      retries: 2
    route:
      preserve_host: true

_plugin_configs:
  standard-limit:
    minute: 120
    policy: local

plugins:
  - name: correlation-id
    config:
      header_name: X-Request-Id
