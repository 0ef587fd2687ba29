"""The JVM, Node, the model SDKs and a browser, each with its own trust store and HTTP stack."""

import json
import subprocess
import threading

from support import PATIENCE, need, need_npm
from support.clients import WITH_TOOLS, assert_inspected, need_new_node, stdout_of
from support.credentials import SECRET, config_with
from support.services.origin import stream

JAVA = """
import java.net.URI;
import java.net.http.*;

class Post {
    public static void main(String[] words) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(words[0]))
            .POST(HttpRequest.BodyPublishers.ofString("posted")).build();
        var reply = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        System.out.print(reply.body());
    }
}
"""

FETCH = """
const reply = await fetch(process.argv[1], {method: 'POST', body: 'posted'});
process.stdout.write(await reply.text());
"""

# The origin holds the rest of its stream back until /seen is asked for.
SDK_PRELUDE = """
import {createRequire} from 'node:module';
const require = createRequire(process.argv[1] + '/');
const question = {model: 'made-up', messages: [{role: 'user', content: 'Hello'}], stream: true};
const show = async text => { process.stdout.write(text); await fetch('https://api.test/seen'); };
"""

ANTHROPIC = SDK_PRELUDE + """
const client = new (require('@anthropic-ai/sdk').Anthropic)({baseURL: 'https://api.test'});
for await (const event of await client.messages.create({...question, max_tokens: 9})) {
  await show(event.delta.text);
}
"""

OPENAI = SDK_PRELUDE + """
const client = new (require('openai').OpenAI)({baseURL: 'https://api.test/v1'});
for await (const chunk of await client.chat.completions.create(question)) {
  await show(chunk.choices[0].delta.content);
}
"""


def test_java_http_client(behind, origin, postern):
    need("javac", "default-jdk-headless")
    # The JVM splits JAVA_TOOL_OPTIONS, which names a file in there, at spaces.
    postern.state = postern.root / "Tess's state"
    postern.env["POSTERN_STATE_DIR"] = str(postern.state)
    (postern.work / "Post.java").write_text(JAVA)
    result = behind(need("java"), "-XX:TieredStopAtLevel=1", "Post.java", origin.url,
                    allow=["api.test"])
    assert stdout_of(result) == origin.greeting
    assert origin.requests[0].body == b"posted"
    assert_inspected(postern, "api.test")


def test_node_fetch_with_no_dispatcher(behind, origin, postern):
    result = behind(need_new_node(), "--input-type=module", "-e", FETCH, origin.url,
                    allow=["api.test"], **WITH_TOOLS)
    assert stdout_of(result) == origin.greeting
    assert origin.requests[0].body == b"posted"
    assert_inspected(postern, "api.test")


def stream_through(behind, origin, package, script, path, events, config):
    """Gives the request of an SDK that printed the first event before the second was sent."""
    seen = threading.Event()
    origin.route("/seen", lambda request: (seen.set(), request.reply()))
    origin.route(path, stream(events[0], seen, *events[1:],
                              headers={"Content-Type": "text/event-stream"}))
    result = behind(need_new_node(), "--input-type=module", "-e", script, need_npm(package),
                    **config, **WITH_TOOLS)
    assert stdout_of(result) == "one two"
    [request] = [request for request in origin.requests if request.path == path]
    assert json.loads(request.body)["stream"] is True
    return request


def test_the_anthropic_sdk_streams_with_an_injected_key(behind, origin, postern):
    events = ["event: content_block_delta\ndata: %s\n\n" % json.dumps(
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}})
        for text in ("one", " two")]
    config = config_with(postern, env="ANTHROPIC_API_KEY", header=["x-api-key", "Authorization"])
    request = stream_through(
        behind, origin, "@anthropic-ai/sdk", ANTHROPIC, "/v1/messages", events, config)
    assert request.header("Authorization") == f"Bearer {SECRET}"


def test_the_openai_sdk_streams_with_an_injected_key(behind, origin, postern):
    events = ["data: %s\n\n" % json.dumps({"choices": [{"index": 0, "delta": {"content": text}}]})
              for text in ("one", " two")] + ["data: [DONE]\n\n"]
    config = config_with(postern, env="OPENAI_API_KEY")
    request = stream_through(
        behind, origin, "openai", OPENAI, "/v1/chat/completions", events, config)
    assert request.header("Authorization") == f"Bearer {SECRET}"


def test_chromium_loads_a_page_from_two_names_on_one_address(behind, origins, postern):
    origin = origins("www.test", aliases=["static.test"])
    origin.route("/", lambda request: request.reply(
        '<script src="https://static.test/script"></script>',
        headers={"Content-Type": "text/html"}))
    origin.route("/script", lambda request: request.reply("document.write('ran ' + 6 * 7)"))
    # Twice, since NSS changes its database on first use.
    script = 2 * f"{need('chromium-headless-shell')} --disable-gpu --dump-dom {origin.url}\n"
    user = []
    if behind.mode == "serve":
        # No variable names an NSS store. Nor will Chromium's own sandbox start as root.
        script = 'install -Dt ~/.pki/nssdb "${SSL_CERT_FILE%/*}"/*.db\n' + script
        user = postern.launcher()
    result = behind(*user, "sh", "-ec", script, allow=["www.test", "static.test"])
    assert stdout_of(result).count("ran 42") == 2
    assert_inspected(postern, "www.test")
    assert_inspected(postern, "static.test")


def test_runs_that_share_a_home_have_an_nss_store_each(postern):
    listing = f"{need('certutil', 'libnss3-tools')} -d sql:$HOME/.pki/nssdb -L"
    script = f"""
        {listing} | grep -q '^Postern 1  *C,,'
        {listing} -n 'Postern 1' -a | grep -qF "$(sed -n 3p /run/postern/ca.pem)" """
    first = postern.start("run", "--", "sh", "-ec", f"echo; read -r go; {script}",
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert first.stdout.readline() == b"\n"
    stdout_of(postern.run("sh", "-ec", script))
    first.communicate(b"\n", PATIENCE)
    assert first.returncode == 0


def test_an_nss_store_that_the_user_shows_is_left_alone(postern):
    own = postern.home / ".pki/nssdb"
    own.mkdir(parents=True)
    (own / "cert9.db").write_text("mine")
    assert stdout_of(postern.run("cat", own / "cert9.db", flags=["--write", own])) == "mine"
