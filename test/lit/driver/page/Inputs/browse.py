"""Opens a page of `ncc --html` in headless Chromium, and prints what a user finds in each view.

    browse.py PAGE.html [FOLDER-FOR-SCREENSHOTS]

The processor time of each view goes to standard error.
"""

import base64
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

TOUR = {
    "title": "byId('title').textContent",
    "passes": """
        await showPass(data.passes.findIndex((pass) => pass.name === 'nc-raise')),
        [byId('pass-summary').textContent, texts('.line.removed').length > 0]""",
    "search": """
        byId('search').value = 'nc.attention',
        byId('search').dispatchEvent(new KeyboardEvent('keydown', {key: 'Enter'})),
        texts('.line.added').filter((text) => text.includes('nc.attention'))""",
    "largest diff": """
        await showPass(data.passes.findIndex((pass) => pass.name === 'nc-fuse')),
        `${texts('.line').length} lines exist as elements`""",
    "arena": "tab('Arena'), `${texts('#picture rect').length} buffers`",
    "graph": """
        tab('Graph'),
        showScope(scopes.findIndex(({steps}) => steps.some((s) => /^attention_grad/.test(stepName(s))))),
        [...document.querySelectorAll('#picture rect')]
          .find((box) => box.textContent.startsWith('attention_grad'))
          .dispatchEvent(new Event('click')),
        texts('#details > *')""",
    "kernel": """
        document.querySelector('#details button').click(), await showKernel(currentKernel),
        [texts('#kernel-ops .line')[0], texts('#kernel-code .line').length > 10]""",
    "schedule": "texts('#kernel-schedule, #kernel-estimate')",
    "remarks": "tab('Remarks'), await drawn(), texts('#remark-text .line').join(' ')",
    "requests": "performance.getEntriesByType('resource').length",
}
HELPERS = """
    window.texts = (query) => [...document.querySelectorAll(query)].map((node) => node.textContent);
    window.drawn = () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
    window.tab = (name) => [...byId('tabs').children].find((each) => each.textContent === name).click();
"""


class Browser:
    """Speaks the DevTools protocol, which Chromium reads from descriptor 3 and writes to 4."""

    def __init__(self, profile: str) -> None:
        command = (
            "exec chromium --headless --no-sandbox --disable-gpu --remote-debugging-pipe"
            " --no-first-run --disable-background-networking --disable-component-update"
            " --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=\"$0\""
            " 3<&0 4>&1 >/dev/null 2>&1"
        )
        self.process = subprocess.Popen(
            ["sh", "-c", command, profile], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.unread = b""
        self.session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)

    def receive(self) -> dict[str, Any]:
        assert self.process.stdout
        while b"\0" not in self.unread:
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            self.unread += more or sys.exit("chromium has ended; is it installed?")
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        if message.get("method") == "Runtime.exceptionThrown" or "error" in message:
            sys.exit(f"the page failed: {message}")
        return message

    def call(self, method: str, **params: Any) -> dict[str, Any]:
        assert self.process.stdin
        request = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while "id" not in (message := self.receive()):
            pass
        return message["result"]

    def busy_seconds(self) -> float:
        metrics = self.call("Performance.getMetrics")["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "ProcessTime")

    def evaluate(self, script: str) -> Any:
        reply = self.call(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        if "exceptionDetails" in reply:
            sys.exit(f"the page failed: {reply['exceptionDetails']}")
        return reply["result"].get("value")


def main() -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        browser = Browser(profile)
        with browser.process:
            browser.call("Runtime.enable")
            browser.call("Page.enable")
            size = {"width": 1400, "height": 800, "deviceScaleFactor": 1, "mobile": False}
            browser.call("Emulation.setDeviceMetricsOverride", **size)
            browser.call("Page.navigate", url=Path(sys.argv[1]).resolve().as_uri())
            while browser.evaluate("typeof followAddress") == "undefined":
                time.sleep(0.05)
            browser.evaluate(HELPERS)
            browser.call("Performance.enable")
            for name, script in TOUR.items():
                start = browser.busy_seconds()
                print(f"{name}:", json.dumps(browser.evaluate(f"(async () => ({script}))()")))
                print(f"{name} took {browser.busy_seconds() - start:.2f} s", file=sys.stderr)
                if len(sys.argv) > 2:
                    picture = base64.b64decode(browser.call("Page.captureScreenshot")["data"])
                    Path(sys.argv[2], f"{name}.png").write_bytes(picture)


if __name__ == "__main__":
    main()
