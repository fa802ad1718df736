"""`kongtui explain`: what Kong does with a request, and why."""

import sys
import time
from typing import Any

import click
from click.core import ParameterSource

from engine.errors import BadInput
from engine.routing import reading
from engine.routing.request import Request
from engine.routing.summary import change_of
from engine.sync.explanation import Explanation, SharedAnswer, Turn
from engine.sync.words import some
from engine.text import decoded
from kongtui import shapes
from kongtui.call import Call
from kongtui.output import say
from kongtui.values import split, text_of

MOST_REQUESTS = 100_000
_TONES = {"backend": "ok", "answer": "warning", "not certain": "warning"}


async def explain(call: Call) -> bool:
    found = await _explanations(call, _requests(call.given))
    ok = all(explanation.ok for explanation in found)

    def text() -> None:
        for number, explanation in enumerate(found):
            if number:
                say()
            _show(explanation)

    call.answer(lambda: {"ok": ok, "requests": [_json(each) for each in found]}, text)
    return ok


def _requests(given: dict[str, Any]) -> list[Request]:
    words, path, headers = given["words"], given["requests"], given["header"]
    client = {"consumer": given["consumer"], "ip": given["client_ip"]}
    if len(words) > 2:
        raise BadInput("explain takes a method and a URL.", "Put a curl command in quotes.")
    found = []
    if len(words) == 2:
        found.append(reading.request(words[1], words[0], headers, **client))
    elif words:
        found.append(reading.parse(words[0], headers, **client))
    if path:
        for request in reading.lines(_text(path), path, headers, **client):
            found.append(request)
            if len(found) > MOST_REQUESTS:
                raise BadInput(f"{path} has more than {MOST_REQUESTS:,} requests.", "Split it.")
    if not found:
        problem = f"{path} has no requests." if path else "Say which request to explain."
        raise BadInput(problem, "For example: kongtui explain GET https://shop.example/orders/42")
    return found


def _text(path: str) -> str:
    if path != "-":
        return text_of(path, "--requests")
    try:
        return decoded(sys.stdin.buffer.read())
    except UnicodeDecodeError:
        raise BadInput("The requests on standard input are not UTF-8 text.") from None


def _is_chosen(option: str) -> bool:
    """By a flag or a variable, and not by the settings file."""
    return click.get_current_context().get_parameter_source(option) is not ParameterSource.DEFAULT


async def _explanations(call: Call, requests: list[Request]) -> list[Explanation]:
    # A fleet's source in the settings only gives files and lines. Its profiles are for `check`.
    given, source = call.given, call.session.source if _is_chosen("file") else None
    revision = None if given["revision"] is None else str(given["revision"])
    if sum(map(bool, (source, revision, given["at"]))) > 1:
        raise BadInput("Give only one of -f, --revision and --at.")
    revision = f"@{given['at']}" if given["at"] else revision
    if _is_chosen("against") and (against := split(given["against"])):
        if given["send"] or given["gateway"] or given["history"]:
            hint = "Leave out --send, --gateway and --history, or else --against."
            raise BadInput("--against asks no gateway.", hint)
        preview = call.session.preview(against)
        if (source := call.session.source) and not revision:
            return await preview.explain(requests, await preview.read(source), source.name)
        if not revision:
            raise BadInput("--against needs a config.", "Give one with -f, or give --revision N.")
        side = await (await call.open()).inspector.sides.of(revision)
        return await preview.explain(requests, side.everything, side.title)
    engine = await call.open()
    call.spinner.show("Reading the gateways")
    await engine.poll()
    await engine.source()
    return await engine.explainer.explain(
        requests,
        "source" if source else revision,
        split(given["gateway"]),
        history=given["history"],
        send=given["send"],
    )


def _json(explanation: Explanation) -> shapes.Json:
    hide = explanation.hide
    data = explanation.request.to_json(hide)
    data |= {"answers": [_answer_json(shared, explanation) for shared in explanation.answers]}
    data |= {"unknown": explanation.unknown}
    if explanation.history is not None:
        data["history"] = [
            {
                "revision": turn.revision.number,
                **shapes.revision_json(turn.revision),
                "before": turn.before and turn.before.to_json((), hide),
                "after": turn.after.to_json((), hide),
                "revert_to": turn.undo if turn is explanation.culprit else None,
            }
            for turn in explanation.history
        ]
    return data


def _answer_json(shared: SharedAnswer, explanation: Explanation) -> shapes.Json:
    hide = explanation.hide
    data = shared.answer.to_json(shared.gateways, hide)
    data["entities"] = [
        {"type": entity.type, "name": hide(stop.name), "file": place.file, "line": place.line}
        | {
            "object": place.object and hide(place.object),
            "owner": place.owner and hide(place.owner),
        }
        for entity, stop, place in shared.places
    ]
    if sent := shared.sent:
        data["sent"] = vars(sent) | {"text": hide(sent.text)}
    return data


def _show(explanation: Explanation) -> None:
    hide, answers = explanation.hide, explanation.answers
    say(f"{hide(str(explanation.request))}   ({explanation.subject})")
    if len(answers) > 1:
        say(f"The gateways give {len(answers)} different answers.", tone="error")
    for shared in answers:
        more = f" and {len(shared.gateways) - 6:,} more" if len(shared.gateways) > 6 else ""
        say(f"On {', '.join(shared.gateways[:6])}{more}:")
        rows = [(s.label, hide(s.name), hide(s.detail), hide(str(at))) for s, at in shared.stops]
        width = max(len(name) for label, name, *_ in rows if label != "backend")
        for label, name, detail, place in rows:
            text = "  ".join(
                filter(None, (name and name.ljust(width), detail, place and f"[{place}]"))
            )
            say(f"  {label:<11}  {text}".rstrip(), tone=_TONES.get(label, ""))
        if sent := shared.sent:
            verdict = (
                "" if sent.status is None else ": as expected" if sent.agrees else ": DIFFERENT"
            )
            text = f"  {'sent':<11}  {sent.gateway} gave {hide(sent.text)}{verdict}"
            say(text.replace(" gave not sent", ": not sent"), tone="ok" if sent.agrees else "error")
    if explanation.unknown:
        say(f"Not known for {some(explanation.unknown)}, which could not be read.", tone="warning")
    if explanation.history is not None:
        say("History, newest first:" if explanation.history else "History has no revision yet.")
        for turn in explanation.history:
            say(f"  {hide(_turn(turn))}")
        if culprit := explanation.culprit:
            undo = f"kongtui revert --to {culprit.undo}"
            say(f"To undo r{culprit.revision.number} and all after it: {undo}")


def _turn(turn: Turn) -> str:
    revision = turn.revision
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(revision.time))
    change = " -> ".join(change_of(turn.before, turn.after)) if turn.before else turn.after.outcome
    remarks = filter(None, (revision.message, "reverted" * (revision.outcome == "reverted")))
    return "  ".join((f"r{revision.number}", when, revision.by, change, *remarks))
