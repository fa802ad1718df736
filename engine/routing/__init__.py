"""Which route and plugins a request meets, and what a change does to requests. Pure.

`table.RouteTable.explain` answers one request, and `impact.impact` compares two configs.
"""
