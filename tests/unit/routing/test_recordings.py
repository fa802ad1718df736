"""Answers that real gateways gave. `tests/external/test_routing.py` records them."""

import gzip
import json
from pathlib import Path

import pytest

from engine.routing.request import Request
from engine.routing.table import RouteTable
from tests.support import route_tables as tables
from tests.support.real_proxy import Seen, choices, expected


def recording_of(router):
    return Path(__file__).parent / "recordings" / f"{router.replace('/', '-')}.json.gz"


@pytest.mark.parametrize("router", tables.ROUTERS)
def test_answers_are_those_of_real_kong(router):
    profile, certain = tables.profile_of(router), []
    for case in json.loads(gzip.decompress(recording_of(router).read_bytes()))["tables"]:
        table = RouteTable(tables.config_of(case["config"], profile), profile)
        for method, url, headers, ip, seen in case["requests"]:
            request = Request(method, url, tuple(map(tuple, headers)), ip=ip)
            answer = table.explain(request)
            certain.append(answer.certain)
            if answer.certain:
                assert expected(answer) == Seen(*seen), request
            else:
                assert Seen(*seen).route in choices(answer), request
    assert sum(certain) > 0.85 * len(certain) > 0
