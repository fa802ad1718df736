"""Which route and plugins a request meets, and what a change does to requests. Pure.

Start with `table.RouteTable.explain`, which answers one request, and `impact.impact`, which
compares two configs. `journey` and `summary` put their results into words.

    routers/   which route takes a request, under each of Kong's routers
    plugins/   which plugins run, and what each does to the request
    search/    makes the example requests that show a change
    regex/     reads and runs the regexes of routes
"""
