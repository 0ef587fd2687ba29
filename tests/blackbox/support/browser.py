"""Headless Chromium, driven as a person would through its DevTools pipe."""

import itertools
import json
import os
import select
import subprocess

from . import PATH, PATIENCE, need, wait_for

KEY_CODES = {"Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowDown": 40}


class Browser:
    def __init__(self, home):
        # Chromium takes commands on descriptor 3 and replies on 4. Its own sandbox won't start as
        # root, and it loads only the page under test.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh",
             need("chromium-headless-shell"), "--remote-debugging-pipe", "--no-sandbox",
             "--disable-gpu", "--no-proxy-server", f"--user-data-dir={home}/chromium"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0,
            env={"PATH": PATH, "HOME": str(home), "TZ": "UTC"})
        self._ids, self._received = itertools.count(1), b""
        self.events = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.stdin.close()
        try:
            self._process.wait(PATIENCE)
        finally:
            self._process.kill()
            self._process.stdout.close()

    def call(self, method, session=None, **params):
        command = {"id": next(self._ids), "method": method, "params": params}
        self._process.stdin.write(
            json.dumps(command | ({"sessionId": session} if session else {})).encode() + b"\0")
        while (message := self._next()).get("id") != command["id"]:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def _next(self):
        while b"\0" not in self._received:
            assert select.select([self._process.stdout], [], [], PATIENCE)[0], "Chromium is silent"
            more = os.read(self._process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self._received += more
        message, _, self._received = self._received.partition(b"\0")
        return json.loads(message)

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, url):
        return Tab(self, url)


class Tab:
    def __init__(self, browser, url):
        self._browser = browser
        self._target = browser.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = browser.call("Target.attachToTarget", targetId=self._target,
                                     flatten=True)["sessionId"]
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=1360, height=900,
                  deviceScaleFactor=1, mobile=False)
        self.call("Page.navigate", url=url)

    def call(self, method, **params):
        return self._browser.call(method, self._session, **params)

    def close(self):
        self._browser.call("Target.closeTarget", targetId=self._target)

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                          awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)")

    def wait_for(self, selector, text=""):
        """Waits for such an element with that text in it, and gives all of its text."""
        return wait_for(lambda: [found for found in self.texts(selector) if text in found],
                        f"{selector} with {text!r}")[0]

    def click(self, selector):
        self.wait_for(selector)
        x, y = self.evaluate(f"""{{
            const element = document.querySelector({json.dumps(selector)});
            element.scrollIntoView({{block: "nearest"}});
            const box = element.getBoundingClientRect();
            [box.x + box.width / 2, box.y + box.height / 2] }}""")
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def press(self, *keys):
        for key in keys:
            named = {"key": key, "windowsVirtualKeyCode": KEY_CODES.get(key, 0)}
            text = "\r" if key == "Enter" else "" if key in KEY_CODES else key
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **named)
            self.call("Input.dispatchKeyEvent", type="keyUp", **named)
