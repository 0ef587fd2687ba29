"""A stand-in for an OTLP/HTTP collector. It takes only what the protocol's JSON encoding allows."""

import json
import re


def _is_int64(value):
    return type(value) is int or (type(value) is str and re.fullmatch(r"-?\d{1,19}", value))


def _is(kind):
    return lambda value: type(value) is kind


def _message(**fields):
    return lambda value: type(value) is dict and all(
        key in fields and fields[key](item) for key, item in value.items())


def _list(of):
    return lambda value: type(value) is list and all(map(of, value))


def _any_value(value):
    return _message(stringValue=_is(str), boolValue=_is(bool), intValue=_is_int64,
                    doubleValue=_is(float))(value) and len(value) == 1


def _attributes(value):
    return (_list(_message(key=_is(str), value=_any_value))(value)
            and len({pair["key"] for pair in value}) == len(value))


is_logs_request = _message(resourceLogs=_list(_message(
    resource=_message(attributes=_attributes, droppedAttributesCount=_is(int)),
    scopeLogs=_list(_message(
        scope=_message(name=_is(str), version=_is(str)),
        logRecords=_list(_message(
            timeUnixNano=_is_int64, observedTimeUnixNano=_is_int64, severityNumber=_is(int),
            severityText=_is(str), eventName=_is(str), body=_any_value, attributes=_attributes,
            droppedAttributesCount=_is(int))))))))


def plain(attributes):
    """Attributes as a dict. A 64-bit integer may be written as a string or as a number."""
    return {pair["key"]: int(value) if kind == "intValue" else value
            for pair in attributes for kind, value in pair["value"].items()}


class Collector:
    """`refuse(request)` may answer a request in its place, and then gives True."""

    def __init__(self, origin):
        self.origin, self.batches, self.refuse = origin, [], lambda request: False
        origin.route("/v1/logs", self._receive)

    def _receive(self, request):
        body = request.read_body()
        if self.refuse(request):
            return
        batch = json.loads(body)
        if not (request.method == "POST" and is_logs_request(batch)
                and request.header("Content-Type") == "application/json"):
            return request.reply(status=400)
        self.batches.append(batch)
        request.reply("{}", headers={"Content-Type": "application/json"})

    @property
    def records(self):
        return [record for batch in self.batches for resource in batch["resourceLogs"]
                for scope in resource["scopeLogs"] for record in scope["logRecords"]]

    @property
    def lines(self):
        return sorted(record["body"]["stringValue"] for record in self.records)
