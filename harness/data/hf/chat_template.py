"""Renders a chat template for ChatTemplate.cpp, into which the build copies this file.

Standard input is a socket. The first byte that is sent says whether Jinja2 can be used. Then each
request is a line of JSON, and each reply is JSON after 8 bytes of its length.
"""

import contextlib
import json
import os
import resource
import secrets
import signal
import socket
import sys
from collections.abc import Callable
from datetime import datetime
from typing import Any, NoReturn

try:
    import jinja2.ext
    import jinja2.sandbox
except ImportError:
    sys.exit(1)

MAX_SECONDS = 5
MAX_MEMORY = 2 << 30
MAX_CHARACTERS = 1 << 26
# Stands in for an answer, to show where the template puts it.
STAND_IN = secrets.token_hex(16)

Messages = list[dict[str, Any]]


class GenerationTag(jinja2.ext.Extension):
    """Accepts {% generation %}. Answers are found without it, since few templates have it."""

    tags = {"generation"}

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.Scope(body, lineno=line)


def refuse(message: object) -> NoReturn:
    raise jinja2.TemplateError(str(message))


def to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes for HTML, and sorts the keys."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def plain(values: dict[Any, Any]) -> dict[Any, Any]:
    if any(str(name).startswith("_") for name in values):
        refuse("a name in a namespace may not start with an underscore")
    return values


class Namespace(jinja2.utils.Namespace):
    """One through which a template cannot give an object the methods that Python looks for."""

    def __setitem__(self, name: str, value: object) -> None:
        plain({name: value})
        super().__setitem__(name, value)


def make_environment() -> jinja2.Environment:
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = to_json
    environment.globals.update(
        raise_exception=refuse,
        # The classes themselves would hand out methods that change things.
        dict=lambda *items, **named: dict(*items, **named),
        namespace=lambda *items, **named: Namespace(plain(dict(*items, **named))),
    )
    return environment


def is_sandbox_mended(environment: jinja2.Environment) -> bool:
    """Whether it has the fix of 3.1.6, which distributions also give to older versions."""
    try:
        return (
            "int" not in environment.from_string("{{('{0.__class__}'|attr('format'))(1)}}").render()
        )
    except jinja2.TemplateError:
        return True


def shared_length(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))


class Renderer:
    """Answers one request."""

    def __init__(self, template: jinja2.Template, variables: dict[str, Any]) -> None:
        self.template = template
        self.variables = variables

    def render(self, messages: Messages, prompts: bool = False) -> str:
        text = limited(
            lambda: self.template.render(
                self.variables, messages=messages, add_generation_prompt=prompts
            )
        )
        if len(text) > MAX_CHARACTERS:
            refuse(f"it gives more than {MAX_CHARACTERS:,} characters")
        return text

    def around(self, before: Messages, after: Messages) -> tuple[str, str]:
        """The text on each side of an answer that stands between these messages."""
        sides = self.render([*before, {"role": "assistant", "content": STAND_IN}, *after])
        if sides.count(STAND_IN) != 1:
            refuse("it does not show the assistant's content exactly once")
        head, tail = sides.split(STAND_IN)
        return head, tail

    def locate(self, text: str, messages: Messages, index: int, closing: str) -> list[int]:
        """In bytes: where an answer begins, where its content ends, and where its turn does.

        A template may trim the content, drop its reasoning or render earlier turns in another way
        than the last, so neither the content nor a shorter chat can be looked for in the text.
        """
        head, tail = self.around(messages[:index], messages[index + 1 :])
        end = len(text) - shared_length(tail[::-1], text[::-1])
        begin = min(shared_length(head, text), end)
        # All that follows the prompt is the model's to write.
        prompt = self.render(messages[:index], prompts=True)
        if text.startswith(prompt):
            begin, end = len(prompt), max(end, len(prompt))
        closed = end + shared_length(closing, text[end:])
        return [len(text[:offset].encode()) for offset in (begin, end, closed)]

    def reply(self, messages: Messages, answers: list[int], prompts: bool) -> dict[str, Any]:
        text = self.render(messages, prompts)
        closing = ""
        if answers:
            closing = self.around(messages[: answers[0]], [])[1]
        else:
            with contextlib.suppress(jinja2.TemplateError):
                closing = self.around(messages, [])[1]
        places = [self.locate(text, messages, index, closing) for index in answers]
        return {"text": text, "closing": closing, "answers": places}


def limited(work: Callable[[], Any]) -> Any:
    """The timer's signal ends the process, which also stops a loop inside Python's own C code."""
    signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
    try:
        return work()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    for limit, most in ((resource.RLIMIT_AS, MAX_MEMORY), (resource.RLIMIT_FSIZE, 0)):
        # A lower limit stays.
        with contextlib.suppress(ValueError):
            resource.setrlimit(limit, (most, most))
    environment = make_environment()
    setup: dict[str, Any] = {}

    def answer(request: dict[str, Any]) -> dict[str, Any]:
        if not setup:
            template = limited(lambda: environment.from_string(request["template"]))
            setup.update(request, template=template)
            return {}
        # One moment for all that a request renders, so that the texts line up.
        now = datetime.now()
        variables = setup["variables"] | {
            "tools": request["tools"],
            "documents": None,
            "strftime_now": lambda form: now.strftime(form),
        }
        return Renderer(setup["template"], variables).reply(
            request["messages"], request["answers"], request["add_generation_prompt"]
        )

    with socket.socket(fileno=0) as peer, contextlib.suppress(ConnectionError):
        peer.sendall(bytes([is_sandbox_mended(environment)]))
        for line in peer.makefile("rb"):
            try:
                reply = json.dumps(answer(json.loads(line)), ensure_ascii=False).encode()
            except Exception as error:
                place = f"line {error.lineno}: " if hasattr(error, "lineno") else ""
                cause = "it needs over 2 GiB" if isinstance(error, MemoryError) else str(error)
                reply = json.dumps({"error": place + cause[:300]}, ensure_ascii=False).encode(
                    errors="replace"
                )
            peer.sendall(len(reply).to_bytes(8, sys.byteorder) + reply)


if __name__ == "__main__":
    main()
