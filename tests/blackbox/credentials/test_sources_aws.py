"""The `aws_sts` source and SigV4, with boto3 as the client and MinIO or botocore as the judge."""

import base64
import functools
import hashlib
import json

import pytest
from support import PYTHON, need_module, wait_for
from support.credentials import credential, secret
from support.services.origin import echo
from support.services.servers import Minio

AWS = {"services": ["s3", "sts", "lambda"], "regions": ["us-east-1"]}
KEYS = ("ASIAMADEUPKEYID00001", "madeUp/Secret+Key0123456789", "madeUpSession/Token+0123456789==")
PRELUDE = """
import boto3, botocore.config, botocore.exceptions, hashlib, io, os
def client(service, region="us-east-1", **config):
    return boto3.client(service, region, endpoint_url="https://api.test",
                        config=botocore.config.Config(retries={"max_attempts": 0}, **config))
def refusal(call, **arguments):
    try:
        call(**arguments)
    except botocore.exceptions.ClientError as error:
        print(error)
        return error.response["Error"]["Code"]
"""


@pytest.fixture(autouse=True)
def boto3():
    need_module("boto3", "python3-boto3")


def config(source):
    return {"policy": {"allow": ["api.test"], "credentials": ["api"]},
            "credentials": {"api": {"hosts": ["api.test"], "aws": AWS, "source": source}}}


def static_keys(postern):
    return config(secret(postern, "KEYS", ":".join(KEYS)))


def start_minio(origins, pki, scratch, env=None):
    """Gives root's own client, for a server with the buckets `work` and `private`."""
    import boto3
    minio = origins.add(functools.partial(Minio, directory=scratch / "minio", env=env), "api.test")
    s3 = boto3.client("s3", "us-east-1", endpoint_url=f"https://{minio.address}",
                      aws_access_key_id=Minio.KEYS[0], aws_secret_access_key=Minio.KEYS[1],
                      verify=str(pki.certificate_file))
    for bucket in ("work", "private"):
        s3.create_bucket(Bucket=bucket)
    return s3


def role(**settings):
    statement = {"Effect": "Allow", "Action": ["s3:*"],
                 "Resource": ["arn:aws:s3:::work", "arn:aws:s3:::work/*"]}
    return {"type": "aws_sts", "sts_url": "https://api.test", "role_arn": "arn:xxx:xxx:xxx:xxxx",
            "policy": {"Version": "2012-10-17", "Statement": [statement]}, **settings}


def test_boto3_works_within_the_session_policy(behind, postern, origins, pki, scratch):
    s3 = start_minio(origins, pki, scratch)
    source = role(access_key_id=Minio.KEYS[0],
                  secret_access_key=secret(postern, "ROOT_SECRET", Minio.KEYS[1]))
    result = behind(PYTHON, "-c", PRELUDE + """
s3, data = client("s3"), os.urandom(20 << 20)
s3.put_object(Bucket="work", Key="a b+c/%41/é=&~!*(x)", Body=b"odd", Metadata={"note": "a  b"})
s3.put_object(Bucket="work", Key="trailer", Body=io.BytesIO(data), ChecksumAlgorithm="CRC32")
s3.upload_fileobj(io.BytesIO(data), "work", "parts")
client("s3", s3={"payload_signing_enabled": True}).put_object(Bucket="work", Key="h", Body=b"h")
assert s3.get_object(Bucket="work", Key="parts")["Body"].read() == data
assert s3.list_objects_v2(Bucket="work", Prefix="a b+c/")["KeyCount"] == 1
assert refusal(s3.put_object, Bucket="private", Key="k", Body=b"") == "AccessDenied"
print(hashlib.sha256(data).hexdigest())
""", **config(source))
    assert result.returncode == 0, result.stderr
    stored = s3.get_object(Bucket="work", Key="trailer")["Body"].read()
    assert hashlib.sha256(stored).hexdigest() == result.stdout.split()[-1]
    assert "session policy" in postern.record("credential", action="mint")["scope"]

    postern.env["ROOT_SECRET"] = "a-wrong-secret"
    assert "answered 403" in credential(postern, "test", source=source, aws=AWS).stderr


def test_web_identity_needs_no_durable_secret(postern, origins, pki, scratch):
    publisher = origins("postern.test")
    token = {"type": "jwt", "issuer": f"http://{publisher.address}", "audience": "minio"}
    for verb, name in (("jwks", "jwks.json"), ("discovery", "openid-configuration")):
        document = credential(postern, verb, source=token).stdout
        publisher.route(f"/.well-known/{name}", lambda request, text=document: request.reply(text))
    s3 = start_minio(origins, pki, scratch, {
        "MINIO_IDENTITY_OPENID_CONFIG_URL": f"{token['issuer']}/.well-known/openid-configuration",
        "MINIO_IDENTITY_OPENID_CLIENT_ID": "minio",
        "MINIO_IDENTITY_OPENID_ROLE_POLICY": "readwrite"})
    name = base64.urlsafe_b64encode(hashlib.sha1(b"minio").digest()).decode().rstrip("=")
    source = role(role_arn=f"arn:minio:iam:::role/{name}", web_identity_token=token)
    wait_for(lambda: credential(postern, "test", source=source, aws=AWS).returncode == 0)
    result = postern.run(PYTHON, "-c", PRELUDE + """
client("s3").put_object(Bucket="work", Key="k", Body=b"keyless")
assert refusal(client("s3").put_object, Bucket="private", Key="k") == "AccessDenied"
""", **config(source))
    assert result.returncode == 0, result.stderr
    assert s3.get_object(Bucket="work", Key="k")["Body"].read() == b"keyless"


def test_sts_is_told_the_sessions_name(postern, origin):
    origin.route("/", lambda request: request.reply(
        "<ErrorResponse><Error><Code>Stop</Code><Message>here</Message></Error></ErrorResponse>",
        403))
    source = role(keys=secret(postern, "KEYS", ":".join(KEYS)), policy_arns=["arn:a"],
                  external_id="outside", lifetime="1h")
    assert "403: Stop: here" in credential(postern, "test", source=source, aws=AWS).stderr
    request, = origin.requests
    assert {"RoleSessionName=credential-test", "DurationSeconds=3600", "ExternalId=outside",
            "PolicyArns.member.1.arn=arn%3Aa"} <= set(request.text.split("&"))
    assert_botocore_agrees(request, "sts")


def assert_botocore_agrees(request, service):
    from botocore import auth, awsrequest, credentials
    start, names, signature = request.header("Authorization").split(", ")
    date = request.header("X-Amz-Date")
    assert start == (
        f"AWS4-HMAC-SHA256 Credential={KEYS[0]}/{date[:8]}/us-east-1/{service}/aws4_request")
    headers = {name: request.header(name) for name in names.partition("=")[2].split(";")}
    assert headers["x-amz-security-token"] == KEYS[2]
    same = awsrequest.AWSRequest(request.method, f"https://api.test{request.target}", headers,
                                 request.body)
    same.context["timestamp"] = date
    signer = auth.SigV4Auth(credentials.Credentials(*KEYS), service, "us-east-1")
    expected = signer.signature(signer.string_to_sign(same, signer.canonical_request(same)), same)
    assert signature == f"Signature={expected}"


def test_other_services_are_signed_as_botocore_would(postern, origin):
    origin.route("/*", lambda request: request.reply("{}"))
    result = postern.run(PYTHON, "-c", PRELUDE + """
functions = client("lambda")
functions.invoke(FunctionName="arn:aws:lambda:us-east-1:1:function:a b", Qualifier="$LATEST",
                 Payload=os.urandom(3 << 20), ClientContext="two  spaces")
functions.list_functions(Marker="a+b /é~", MaxItems=3)
""", **static_keys(postern))
    assert result.returncode == 0, result.stderr
    assert len(origin.requests) == 2 and "%3A" in origin.requests[0].path
    for request in origin.requests:
        assert_botocore_agrees(request, "lambda")


def test_the_sdk_shows_why_it_was_refused(postern, origin):
    result = postern.run(PYTHON, "-c", PRELUDE + """
for call in (client("s3", "eu-west-1").list_buckets, client("sts").get_session_token,
             client("ec2").describe_vpcs, client("dynamodb").list_tables,
             client("lambda", "eu-west-1").list_functions):
    assert refusal(call) == "credential_misuse"
""", **static_keys(postern))
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("can't sign this request") == 5
    origin.assert_untouched()


def signed(proxy, scope="us-east-1/s3", algorithm="AWS4-HMAC-SHA256", key=None):
    key = key or proxy.env["AWS_ACCESS_KEY_ID"]
    return {"Authorization": f"{algorithm} Credential={key}/20260301/{scope}/aws4_request, "
                             "SignedHeaders=host, Signature=00"}


def test_what_cannot_be_signed_again_is_refused_with_the_cause(postern, origin):
    proxy = postern.serve(**static_keys(postern))
    key, sts = proxy.env["AWS_ACCESS_KEY_ID"], signed(proxy, "us-east-1/sts")
    chunked = {"X-Amz-Content-SHA256": "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"}
    identity = "Action=GetCallerIdentity&Version=2011-06-15"
    for target, headers, body, cause in [
            ("/", signed(proxy, "us-east-1/iam"), "", "service other than"),
            ("/", signed(proxy, "eu-west-1/s3"), "", "region other than"),
            ("/", signed(proxy, "s3", "AWS4-ECDSA-P256-SHA256"), "", "SigV4a"),
            ("/", signed(proxy) | chunked, "", "chunk by chunk"),
            (f"/k?X-Amz-Credential={key}%2F20260301%2Fus-east-1%2Fs3", {}, "", "presigned"),
            (f"/k?AWSAccessKeyId={key}&Signature=x", {}, "", "presigned"),
            ("/", {"Authorization": f"AWS {key}:c2ln"}, "", "SigV2"),
            ("/", sts, "Action=AssumeRole&RoleArn=r", "only GetCallerIdentity"),
            ("/", sts, identity + "&%41ction=GetSessionToken", "only GetCallerIdentity"),
            ("/?Action=AssumeRole", sts, identity, "only GetCallerIdentity"),
            ("/", sts | {"X-Amz-Content-SHA256": "UNSIGNED-PAYLOAD"}, "Action=AssumeRole", "STS")]:
        reply = proxy.request("POST", origin.url + target, headers, body)
        assert reply.reason == "credential_misuse" and cause in reply.text, (target, headers)
    assert proxy.get(origin.url, signed(proxy, key="AKIATHEIRS")).reason == "foreign_credential"
    large = signed(proxy, "us-east-1/lambda") | {"Content-Length": 17 << 20}
    assert proxy.request("POST", origin.url, large).reason == "limit_exceeded"
    assert proxy.audit("request", decision="allow") == []
    origin.assert_untouched()

    connection = proxy.https("api.test")
    connection.send_request("POST", "/", sts | {"Expect": "100-continue",
                                                "Content-Length": len(identity)})
    assert connection.read_reply().status == 100
    connection.send(identity)
    assert connection.read_reply().status == 200
    assert_botocore_agrees(origin.requests[0], "sts")


def test_an_upload_streams_and_an_echo_shows_no_key(postern, origin):
    origin.route("/k", echo)
    proxy = postern.serve(**static_keys(postern))
    connection = proxy.https("api.test")
    connection.send_request("PUT", "/k", signed(proxy) | {
        "X-Amz-Content-SHA256": "UNSIGNED-PAYLOAD", "Content-Length": 4})
    request, = wait_for(lambda: origin.requests, "the head, ahead of the body")
    connection.send("data")
    echoed = connection.read_reply().text
    assert request.header("X-Amz-Security-Token") == KEYS[2] and echoed.endswith("data")
    assert not any(part in echoed + json.dumps(proxy.audit()) for part in KEYS)


def test_rules_on_the_body_hold_for_one_that_is_read_to_be_signed(postern, origin):
    settings = static_keys(postern)
    settings["policy"]["allow"] = [
        {"host": "api.test", "paths": ["/mcp"], "mcp": {"tools": ["search"]}},
        {"host": "api.test", "paths": ["/graphql"], "graphql": {}},
        {"host": "api.test", "paths": ["/form"], "methods": ["POST"]}]
    origin.route("/*", lambda request: request.reply(request.read_body()))
    proxy = postern.serve(**settings)

    def post(path, body, kind="application/json"):
        headers = signed(proxy, "us-east-1/lambda") | {"Content-Type": kind}
        return proxy.request("POST", origin.url + path, headers, body)

    def call(tool):
        return json.dumps({"jsonrpc": "2.0", "id": 4, "method": "tools/call",
                           "params": {"name": tool}})

    form = "application/x-www-form-urlencoded"
    assert post("/form", "a=1&_method=DELETE", form).reason == "not_allowed"
    refused = post("/mcp", call("erase"))
    assert (refused.status, refused.reason) == (200, "not_allowed")
    assert json.loads(refused.text)["id"] == 4
    refused = post("/graphql", '[{"query": "{a}"}, {"query": "mutation {b}"}]')
    assert refused.reason == "not_allowed" and len(json.loads(refused.text)) == 2
    origin.assert_untouched()

    for path, body, *kind in (("/mcp", call("search")), ("/graphql", '{"query": "{a}"}'),
                              ("/form", "a=1", form)):
        assert post(path, body, *kind).text == body
        assert_botocore_agrees(origin.requests[-1], "lambda")
