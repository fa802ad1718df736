-- `redis.timeout` is an old name for two fields, as in Kong Enterprise's Redis settings.
local timeout = {
  type = "integer",
  deprecation = {
    replaced_with = { { path = { "connect_timeout" } }, { path = { "read_timeout" } } },
    message = "use connect_timeout and read_timeout",
    removal_in_version = "4.0",
  },
  func = function(value)
    return { connect_timeout = value, read_timeout = value }
  end,
}

local redis = {
  type = "record",
  required = true,
  fields = {
    { connect_timeout = { type = "integer", default = 2000 } },
    { read_timeout = { type = "integer", default = 2000 } },
  },
  shorthand_fields = { { timeout = timeout } },
}

return {
  name = "cache",
  fields = { { config = { type = "record", fields = { { redis = redis } } } } },
}
