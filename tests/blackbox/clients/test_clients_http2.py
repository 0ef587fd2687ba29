"""HTTP/2 clients against nginx, with HTTP/2 on both sides of Postern."""

import pytest
from support import need, wait_for
from support.clients import stdout_of

URL = "https://www.test:8443/"


@pytest.fixture
def nginx(origins):
    return origins.nginx("www.test", "listen 8443 ssl http2;")


def assert_http2_requests(nginx, count):
    wait_for(lambda: len(nginx.requests) == count)
    assert {entry["request"] for entry in nginx.requests} == {"GET / HTTP/2.0"}


def test_curl_with_http2(behind, nginx):
    result = behind(need("curl"), "-sS", "--http2", "-w", "%{http_version}", URL,
                    allow=["www.test:8443"])
    assert stdout_of(result) == nginx.greeting + "2"
    assert_http2_requests(nginx, 1)


def test_h2load_with_parallel_streams(behind, nginx, postern):
    script = f"{need('h2load', 'nghttp2-client')} -n100 -c2 -m10 {URL}"
    if behind.mode == "serve":
        # h2load can't use a proxy, so socat sends the CONNECT for it.
        script = f"""
            {need("socat")} TCP-LISTEN:9443,bind=127.0.0.1,fork,reuseaddr \\
                PROXY:127.0.0.1:www.test:8443,proxyport=${{https_proxy##*:}} &
            trap "kill $!" EXIT
            until {need("ss", "iproute2")} -Hltn sport = 9443 | grep -q .; do sleep 0.01; done
            {script} --connect-to 127.0.0.1:9443"""
    assert "100 2xx" in stdout_of(behind("sh", "-c", script, allow=["www.test:8443"]))
    assert_http2_requests(nginx, 100)
    assert len(postern.audit("request", decision="allow")) == 100
