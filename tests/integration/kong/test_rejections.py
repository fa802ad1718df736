"""Kong's refusals of a whole config, traced back to entity, field and line."""

import json
from contextlib import AsyncExitStack

import pytest

from engine.compat.render import render
from engine.compat.shipped import RELEASES, nearest
from engine.fleet import Target
from engine.kong.admin import Admin
from engine.kong.rejections import Rejected, explain_config, is_rejection
from engine.kong.replies import Reply
from engine.kong.status import read_node
from engine.kong.whole import send_whole
from engine.options import AdminOptions
from tests.support.gateways import real_gateways_lock, real_urls, simulated
from tests.support.shared import SHARED, needs_shared
from tests.unit.config.loading import config, load

ROUTES = "".join(f"  - {{name: r{n:03}, paths: [/r{n}]}}\n" for n in range(300))
FAR_DOWN = f"""\
_format_version: "3.0"
routes:
{ROUTES}  - name: r250-bad
    paths: [/ok, no-slash]
plugins:
  - name: rate-limiting
    route: r001
    config:
      minute: 5
      limit_by: luck
  - name: acl
"""


async def go_on():
    pass


@pytest.mark.parametrize("target", real_urls() or RELEASES)
async def test_each_error_of_a_refused_push_has_its_line(target):
    async with AsyncExitStack() as stack:
        if target in RELEASES:
            target = (await stack.enter_async_context(simulated(target)))[0].url
        else:
            stack.enter_context(real_gateways_lock())
        admin = Admin(Target("kong", target), AdminOptions(), read_only=False, timeout=20)
        stack.push_async_callback(admin.close)
        build = (await read_node(admin)).build
        if not build.dbless:
            pytest.skip("it takes no whole config")
        with pytest.raises(Rejected) as refusal:
            await send_whole(admin, render(config(FAR_DOWN), nearest(build)), go_on)
    assert {(f.entity, f.field, f.line) for f in refusal.value.findings} == {
        ("route r250-bad", "paths", 304),
        ("plugin rate-limiting on route r001", "config.limit_by", 310),
        ("plugin acl (global)", None, 311),
    }


def recorded(version, case):
    verdict = json.loads((SHARED / f"kong/{version}-dbless/verdicts.json").read_text())[case]
    reply = Reply(verdict["status"], json.dumps(verdict["body"]).encode(), None, None)
    return explain_config(reply, load((SHARED / f"kong/cases/{case}.yaml").read_bytes()).config)


@needs_shared
@pytest.mark.parametrize("version", ["3.4.2", "3.7.1", "3.9.3"])
def test_flattened_errors(version):
    found = {(f.entity, f.field) for f in recorded(version, "several-errors")}
    assert found == {
        ("service orders", "retries"),
        ("route orders", "paths.1"),
        ("plugin rate-limiting on route catalog", "config.minute"),
    }


@needs_shared
def test_a_refusal_with_no_detail_is_still_a_finding():
    (finding,) = recorded("3.9.3", "reference-to-nothing")
    assert (finding.severity, finding.entity) == ("error", None)


def test_the_two_413s_name_different_settings_and_nginxs_400_is_no_verdict():
    hints = [
        explain_config(Reply(413, body, None, None), config(""))[0].hint
        for body in (b"<html>413</html>", b'{"message": "Configuration does not fit"}')
    ]
    assert "nginx_admin_client_max_body_size" in hints[0]
    assert "lmdb_map_size" in hints[1]
    assert not is_rejection(Reply(400, b"<html>No required SSL certificate</html>", None, None))
