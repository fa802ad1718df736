_format_version: "3.0"

consumers:
  - username: checkout
    basicauth_credentials:
      - username: checkout
        # To keep it out of the file, write: password: ${{ env "DECK_CHECKOUT_PASSWORD" }}
        password: example-checkout-password

plugins:
  - name: rate-limiting
    consumer: checkout
    service: payments
    _config: standard-limit
    config:
      minute: 1200
