openapi: 3.1.0
info:
  title: Postern control API
  version: "1"
  license: {name: Apache-2.0, identifier: Apache-2.0}
  description: >-
    JSON over HTTP/1.1 on a Unix socket, whose peer's credentials are checked. Within /v1, replies
    may gain fields, and there may be new routes, events and error codes. Unknown keys and query
    parameters in a request are refused.
servers:
  - url: http://postern

paths:
  /v1/health:
    get:
      operationId: getHealth
      responses:
        "200":
          description: The process is up.
          content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/reload:
    post:
      operationId: reloadConfig
      description: The daemon reads its config again, as on SIGHUP. A failure changes nothing.
      responses:
        "200":
          description: Every session follows the new config.
          content:
            application/json:
              schema:
                type: object
                required: [config_digest, needs_restart, warnings]
                properties:
                  config_digest: {$ref: "#/components/schemas/ConfigDigest"}
                  needs_restart: {$ref: "#/components/schemas/NeedsRestart"}
                  warnings: {type: array, items: {type: string}}
        default:
          description: >-
            422 `invalid_config`, 409 `not_reloaded` if a valid config can't be applied, or another
            refusal.
          content:
            application/json:
              schema:
                type: object
                required: [error, message]
                properties:
                  error: {type: string, description: A code}
                  message: {type: string}
                  file: {type: [string, "null"], description: If one line is to blame}
                  line: {type: [integer, "null"]}
  /v1/metrics:
    get:
      operationId: getMetrics
      responses:
        "200":
          description: Prometheus's text format.
          content: {text/plain: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/events:
    get:
      operationId: streamEvents
      parameters:
        - name: approver
          in: query
          description: Questions wait for an answer while this client is connected.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: >-
            Server-sent events. `x-events` has the schema of each one's data. The stream starts with
            a `question` for each one that is open, and then `ready`.
          content: {text/event-stream: {schema: {type: string}}}
          x-events:
            ready: {type: object, properties: {}}
            question: {$ref: "#/components/schemas/Question"}
            question_closed: {type: object, required: [id], properties: {id: {type: string}}}
            session_started: {$ref: "#/components/schemas/SessionEvent"}
            session_ended: {$ref: "#/components/schemas/SessionEvent"}
            session_updated: {$ref: "#/components/schemas/SessionEvent"}
            session_frozen: {$ref: "#/components/schemas/SessionEvent"}
            session_thawed: {$ref: "#/components/schemas/SessionEvent"}
            policy_updated: {$ref: "#/components/schemas/SessionEvent"}
            evasion: {$ref: "#/components/schemas/SessionEvent"}
            config_reloaded: {$ref: "#/components/schemas/ProcessEvent"}
            ca_changed: {$ref: "#/components/schemas/ProcessEvent"}
            hook_failed: {$ref: "#/components/schemas/ProcessEvent"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/ca:
    get:
      operationId: getCa
      responses:
        "200": {$ref: "#/components/responses/Ca"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/ca/rotate:
    post:
      operationId: rotateCa
      description: Makes the next CA, unless there is one, and sets when it starts to sign.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [overlap]
              additionalProperties: false
              properties: {overlap: {type: string, examples: [24h, "0"]}}
      responses:
        "200": {$ref: "#/components/responses/Ca"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions:
    get:
      operationId: listSessions
      parameters:
        - {name: tenant, in: query, description: Only this tenant's, schema: {type: string}}
        - name: label
          in: query
          description: KEY=VALUE. Only those that have every one.
          schema: {type: array, items: {type: string, pattern: "="}}
        - {name: state, in: query, schema: {enum: [active, frozen, failed]}}
        - name: limit
          in: query
          description: The size of a page. Without it, all are given.
          schema: {type: integer, minimum: 1, maximum: 1000}
        - {name: cursor, in: query, description: From the `Link` of the page before, schema: {type: string}}
      responses:
        "200":
          description: The open sessions and those that have failed to come back, in order of id.
          headers:
            Link:
              description: The next page, unless this is the last
              schema: {type: string, pattern: '^</v1/sessions\?\S+>; rel="next"$'}
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Session"}}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: createSession
      parameters:
        - name: Idempotency-Key
          in: header
          description: >-
            While the session lasts, this key and body give it again. With another body for the same
            tenant, it gets 409 `idempotency_conflict`.
          schema: {type: string, pattern: "^[ -~]{1,255}$"}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewSession"}}}
      responses:
        "200":
          description: The session.
          headers:
            Idempotent-Replayed: {description: An earlier request made it, schema: {const: "true"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Session"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{session}:
    parameters: [{$ref: "#/components/parameters/session"}]
    get:
      operationId: getSession
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: patchSession
      requestBody:
        description: A JSON merge patch. What it leaves out stays.
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                ttl: {type: [string, "null"], description: From now. Null for no end., examples: [1h]}
                labels:
                  type: [object, "null"]
                  description: Null removes a label, or all of them.
                  additionalProperties: {type: [string, "null"]}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: endSession
      responses:
        "200":
          description: Its flows are closed. The counts are of its whole life.
          content:
            application/json:
              schema:
                type: object
                required: [allowed, refused, usage]
                properties:
                  allowed: {type: integer}
                  refused: {type: integer}
                  usage: {$ref: "#/components/schemas/Usage"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{session}/env:
    parameters: [{$ref: "#/components/parameters/session"}]
    get:
      operationId: getEnvironment
      responses:
        "200":
          description: The variables for its sandbox.
          content: {application/json: {schema: {$ref: "#/components/schemas/Strings"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{session}/policy:
    parameters: [{$ref: "#/components/parameters/session"}]
    get:
      operationId: getPolicy
      responses:
        "200":
          description: The policy in force, with what the config adds.
          headers: {ETag: {$ref: "#/components/headers/PolicyTag"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Policy"}}}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: updatePolicy
      parameters: [{$ref: "#/components/parameters/ifMatch"}]
      description: >-
        Replaces the policy and the allow rules added to it, or changes nothing. It also takes what
        GET gives, which changes only as far as it was edited.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - type: object
                  required: [policy]
                  additionalProperties: false
                  properties:
                    policy: {$ref: "#/components/schemas/WrittenPolicy"}
                    policy_source: {type: [string, "null"]}
                - {$ref: "#/components/schemas/EditedPolicy"}
      responses:
        "200":
          description: The flows that it no longer allows are closed.
          headers: {ETag: {$ref: "#/components/headers/PolicyTag"}}
          content:
            application/json:
              schema:
                type: object
                required: [policy_number]
                properties: {policy_number: {type: integer}, warnings: {$ref: "#/components/schemas/CeilingWarnings"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{session}/rules:
    parameters: [{$ref: "#/components/parameters/session"}]
    post:
      operationId: addRule
      parameters: [{$ref: "#/components/parameters/ifMatch"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [list, rule]
              additionalProperties: false
              properties: {list: {enum: [allow, deny]}, rule: {type: string}}
      responses:
        "200":
          description: The flows that it no longer allows are closed.
          content:
            application/json:
              schema:
                type: object
                required: [rule, policy_number]
                properties: {rule: {type: string}, policy_number: {type: integer}, warnings: {$ref: "#/components/schemas/CeilingWarnings"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{session}/forget:
    parameters: [{$ref: "#/components/parameters/session"}]
    post:
      operationId: forgetRule
      parameters: [{$ref: "#/components/parameters/ifMatch"}]
      description: Takes back a rule that was added, and the answers that it names.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [rule]
              additionalProperties: false
              properties: {rule: {type: string}}
      responses:
        "200":
          description: What was taken back. The flows that it allowed are closed.
          content:
            application/json:
              schema:
                type: object
                required: [allow, deny, answers, policy_number]
                properties:
                  allow: {type: array, items: {type: string}}
                  deny: {type: array, items: {type: string}}
                  answers: {type: array, items: {type: string}}
                  policy_number: {type: integer}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{session}/exec:
    parameters: [{$ref: "#/components/parameters/session"}]
    post:
      operationId: execInRun
      description: Makes a run's sandbox ready for another command.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [command]
              additionalProperties: false
              properties:
                command: {type: array, minItems: 1, items: {type: string}, description: Each word is percent-encoded}
                term: {type: string}
      responses:
        "200":
          description: The name of the socket, beside the control socket, for `session exec`.
          content:
            application/json:
              schema: {type: object, required: [socket], properties: {socket: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{session}/mounts:
    parameters: [{$ref: "#/components/parameters/session"}]
    post:
      operationId: mountInRun
      description: Shows a path in a run's sandbox.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [path]
              additionalProperties: false
              properties:
                path: {type: string}
                write: {type: boolean}
      responses:
        "200": {$ref: "#/components/responses/RunChanged"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{session}/published:
    parameters: [{$ref: "#/components/parameters/session"}]
    post:
      operationId: changePublishedPort
      description: Shows a port of a run's sandbox on the host's loopback, or stops.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [port]
              additionalProperties: false
              properties:
                port: {type: string, description: "PORT or HOST_PORT:PORT"}
                remove: {type: boolean}
      responses:
        "200": {$ref: "#/components/responses/RunChanged"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{session}/host-ports:
    parameters: [{$ref: "#/components/parameters/session"}]
    post:
      operationId: changeHostPort
      description: Gives a run's sandbox a port of the host's loopback, or takes it back.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [port]
              additionalProperties: false
              properties:
                port: {type: string}
                remove: {type: boolean}
      responses:
        "200": {$ref: "#/components/responses/RunChanged"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{session}/reload:
    parameters: [{$ref: "#/components/parameters/session"}]
    post:
      operationId: reloadRun
      description: Has a run read its config again.
      responses:
        "200": {$ref: "#/components/responses/RunChanged"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{session}/usage:
    parameters: [{$ref: "#/components/parameters/session"}]
    get:
      operationId: getUsage
      responses:
        "200":
          description: What it has used.
          content: {application/json: {schema: {$ref: "#/components/schemas/Usage"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{session}/export:
    parameters: [{$ref: "#/components/parameters/session"}]
    get:
      operationId: exportSession
      responses:
        "200":
          description: What `from` takes, here or on another host.
          content: {application/json: {schema: {$ref: "#/components/schemas/Export"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{session}/freeze:
    parameters: [{$ref: "#/components/parameters/session"}]
    post:
      operationId: freezeSession
      responses:
        "200": {$ref: "#/components/responses/SessionNames"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{session}/thaw:
    parameters: [{$ref: "#/components/parameters/session"}]
    post:
      operationId: thawSession
      responses:
        "200": {$ref: "#/components/responses/SessionNames"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/freeze:
    post:
      operationId: freezeByLabel
      requestBody: {$ref: "#/components/requestBodies/Selector"}
      responses:
        "200": {$ref: "#/components/responses/SessionNames"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/thaw:
    post:
      operationId: thawByLabel
      requestBody: {$ref: "#/components/requestBodies/Selector"}
      responses:
        "200": {$ref: "#/components/responses/SessionNames"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/tenants:
    get:
      operationId: listTenants
      responses:
        "200":
          description: Those that have a session, a credential, a saved answer or an entry in the config.
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Tenant"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/tenants/{tenant}:
    parameters: [{name: tenant, in: path, required: true, schema: {type: string}}]
    delete:
      operationId: deleteTenant
      parameters:
        - name: end_sessions
          in: query
          description: Without it, a tenant that has sessions gets 409 `tenant_in_use`.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: What has gone. The config and the audit log stay as they are.
          content:
            application/json:
              schema:
                type: object
                required: [sessions, credentials, saved_answers]
                properties:
                  sessions:
                    type: array
                    items:
                      type: object
                      required: [id, name, usage]
                      properties:
                        id: {type: string}
                        name: {type: string}
                        usage: {$ref: "#/components/schemas/Usage"}
                  credentials: {type: array, items: {type: string}}
                  saved_answers: {type: integer}
        default: {$ref: "#/components/responses/Problem"}
  /v1/tenants/{tenant}/credentials:
    parameters: [{name: tenant, in: path, required: true, schema: {type: string}}]
    get:
      operationId: listTenantCredentials
      responses:
        "200":
          description: Those that the API has registered, without their secrets.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/TenantCredential"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/tenants/{tenant}/credentials/{name}:
    parameters:
      - {name: tenant, in: path, required: true, schema: {type: string}}
      - {name: name, in: path, required: true, schema: {type: string}}
    put:
      operationId: putTenantCredential
      requestBody:
        description: >-
          What stands under a credential's name in a config. Its source is `{type: value, value}`,
          or a minting source whose secrets are such values.
        required: true
        content: {application/json: {schema: {type: object, required: [hosts, source]}}}
      responses:
        "200":
          description: It is stored, and the tenant's open sessions follow it.
          content: {application/json: {schema: {$ref: "#/components/schemas/TenantCredential"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: removeTenantCredential
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/questions:
    get:
      operationId: listQuestions
      responses:
        "200":
          description: The open questions, oldest first.
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Question"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/questions/{question}/answer:
    parameters: [{name: question, in: path, required: true, schema: {type: string}}]
    post:
      operationId: answerQuestion
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [answer]
              additionalProperties: false
              properties:
                answer: {enum: [once, session, always, deny]}
                read_only: {type: [boolean, "null"]}
                siblings: {type: [boolean, "null"], description: Add the question's wildcard instead of its host}
                key: {type: [string, "null"]}
      responses:
        "200":
          description: It was taken.
          content:
            application/json:
              schema: {type: object, properties: {saved_rule: {type: [string, "null"]}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/credentials/{credential}/revoke:
    parameters: [{name: credential, in: path, required: true, schema: {type: string}}]
    post:
      operationId: revokeCredential
      description: >-
        Withdraws the config's credential of that name from every session or, if it has none, every
        tenant's.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                tenant:
                  type: [string, "null"]
                  description: Only from this tenant's sessions, whoever's the credential is.
      responses:
        "200":
          description: The sessions that lost it.
          content:
            application/json:
              schema:
                type: object
                required: [sessions]
                properties:
                  sessions: {type: array, items: {type: string}}
                  issuer_error: {type: [string, "null"], description: Why a token may still be alive}
        default: {$ref: "#/components/responses/Problem"}
  /v1/approvals/reload:
    post:
      operationId: reloadApprovals
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}

components:
  parameters:
    session: {name: session, in: path, required: true, description: Its id or name, schema: {type: string}}
    ifMatch:
      name: If-Match
      in: header
      description: The policy's `ETag`. If it has another by now, 412 `policy_changed`.
      schema: {type: string}

  headers:
    PolicyTag:
      description: The session's id and the policy's number
      schema: {type: string, pattern: '^"[a-z0-9]+\.[0-9]+"$'}

  requestBodies:
    Selector:
      description: The sessions that have all of these labels, of which there is at least one.
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [labels]
            additionalProperties: false
            properties: {labels: {$ref: "#/components/schemas/Strings"}}

  responses:
    RunChanged:
      description: What was done, and what was not, as lines of text.
      content:
        application/json:
          schema:
            type: object
            required: [done, warnings]
            properties:
              done: {type: array, items: {type: string}}
              warnings: {type: array, items: {type: string}}
    Done:
      description: It is done.
      content: {application/json: {schema: {type: object, properties: {}}}}
    Problem:
      description: A refusal or a failure.
      content:
        application/json:
          schema:
            type: object
            required: [error, message]
            properties: {error: {type: string, description: A code}, message: {type: string}}
    Session:
      description: The session.
      content: {application/json: {schema: {$ref: "#/components/schemas/Session"}}}
    SessionNames:
      description: The sessions that are now in that state.
      content:
        application/json:
          schema:
            type: object
            required: [sessions]
            properties: {sessions: {type: array, items: {type: string}}}
    Ca:
      description: What a sandbox must trust. During a rotation, the current CA and then the next.
      content:
        application/json:
          schema:
            type: object
            required: [certificate]
            properties:
              certificate: {type: string, description: PEM}
              switch_at: {type: [string, "null"], format: date-time}

  schemas:
    Strings: {type: object, additionalProperties: {type: string}}
    Limit: {type: [integer, "null"], description: Null for none}
    Rules:
      type: array
      items:
        type: object
        required: [rule, source]
        properties:
          rule: {type: string, description: As --allow takes it}
          source: {type: string, description: Where it was written}
    WrittenPolicy:
      type: [object, string]
      description: What stands under `policy:` in a config, as an object or as a string of YAML.
    ConfigDigest:
      type: string
      pattern: "^sha256:[0-9a-f]{64}$"
      description: Of the config that was last taken, as `postern check --digest` prints it
    NeedsRestart:
      type: array
      items: {type: string}
      description: The keys of that config which keep their old values until a restart or a takeover
    Health:
      type: object
      required: [status, version, mode, pid, config_digest, needs_restart, problems]
      properties:
        status: {enum: [ok, failing, draining]}
        config_digest: {$ref: "#/components/schemas/ConfigDigest"}
        needs_restart: {$ref: "#/components/schemas/NeedsRestart"}
        problems:
          type: array
          description: Why the status is `failing`
          items:
            type: object
            required: [error, message]
            properties:
              error: {enum: [audit_unavailable, worker_stuck, broker_stuck, pods_not_listed]}
              message: {type: string}
        version: {type: string}
        mode: {enum: [serve, run]}
        pid: {type: integer}
    Exit:
      type: object
      required: [type]
      additionalProperties: false
      properties:
        type: {enum: [listen, unix, pid, netns, vsock]}
        address: {type: [string, "null"], description: "listen: HOST:PORT, or a port on loopback"}
        sources: {type: [array, "null"], items: {type: string}, description: "listen: CIDR ranges"}
        password: {type: [string, "null"], description: "listen, unix. Null in every reply."}
        proxy_url: {type: [string, "null"], description: How the sandbox reaches it}
        path: {type: [string, "null"], description: "unix, netns, vsock: absolute"}
        mode: {type: [string, "null"], description: "unix: the socket's permissions, in octal"}
        pid: {type: [integer, "null"], description: "pid: a process in the namespace"}
        tap: {type: [string, "null"], description: "netns: the guest's interface"}
        tap_address: {type: [string, "null"], description: "netns: the gateway, with its prefix"}
        port: {type: [integer, "null"], description: vsock}
        owner: {type: [string, "null"], description: "vsock: the socket's UID or UID:GID"}
        namespace_id: {type: [string, "null"], readOnly: true}
        namespace_made: {type: [boolean, "null"], readOnly: true}
    NewSession:
      type: object
      required: [name, exit]
      additionalProperties: false
      properties:
        name: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"}
        exit: {$ref: "#/components/schemas/Exit"}
        policy: {$ref: "#/components/schemas/WrittenPolicy"}
        policy_source: {type: string, description: Names the policy in errors and beside its rules}
        ttl: {type: string, examples: [90s, 1h30m]}
        labels: {$ref: "#/components/schemas/Strings"}
        approval_scope: {type: string}
        tenant: {type: string}
        from:
          description: A live session's name or id, or an export.
          oneOf: [{type: string}, {$ref: "#/components/schemas/Export"}]
    Session:
      type: object
      required: [id, name, mode, pid, started, proxy_url, approval_scope, policy_number, details]
      properties:
        id: {type: string}
        name: {type: string}
        mode: {enum: [serve, run]}
        pid: {type: integer}
        started: {type: string, format: date-time}
        expires: {type: [string, "null"], format: date-time}
        proxy_url: {type: string}
        approval_scope: {type: string}
        policy_number: {type: integer}
        details: {$ref: "#/components/schemas/Strings"}
        labels: {$ref: "#/components/schemas/Strings"}
        tenant: {type: [string, "null"]}
        exit: {oneOf: [{$ref: "#/components/schemas/Exit"}, {type: "null"}]}
        frozen: {type: boolean}
        state: {enum: [active, frozen, failed]}
        failure: {type: [string, "null"], description: Why a failed session has not come back}
        warnings: {$ref: "#/components/schemas/CeilingWarnings"}
    CeilingWarnings:
      type: [array, "null"]
      items: {type: string}
      description: The allow rules that a ceiling will cut. A session has them only in the reply that makes it.
    Policy:
      type: object
      required: [number, unlisted, no_approver, prompt_timeout_ms, allow, ask, deny, saved_answers, credentials,
                 budget, on_evasion]
      properties:
        number: {type: integer}
        unlisted: {enum: [ask, deny, learn]}
        no_approver: {enum: [deny, hold]}
        prompt_timeout_ms: {type: integer}
        allow: {$ref: "#/components/schemas/Rules"}
        ask: {$ref: "#/components/schemas/Rules"}
        deny: {$ref: "#/components/schemas/Rules"}
        deny_lists:
          type: array
          description: The config's lists, without their hosts
          items:
            type: object
            required: [name, source, hosts]
            properties:
              name: {type: string}
              source: {type: string, description: Where the config names it}
              hosts: {type: integer, description: How many it has}
        saved_answers: {$ref: "#/components/schemas/Rules"}
        credentials: {type: array, items: {type: string}}
        narrowings:
          type: object
          description: By credential, for those that the policy narrows. What is empty is not narrowed.
          additionalProperties:
            type: object
            required: [repositories, permissions, scopes]
            properties:
              repositories: {type: array, items: {type: string}}
              permissions: {$ref: "#/components/schemas/Strings"}
              scopes: {type: array, items: {type: string}}
        on_evasion: {enum: [alert, freeze, end]}
        budget:
          type: object
          properties:
            upload: {$ref: "#/components/schemas/Limit"}
            upload_per_host: {$ref: "#/components/schemas/Limit"}
            requests_per_minute: {$ref: "#/components/schemas/Limit"}
            connections: {$ref: "#/components/schemas/Limit"}
            tokens: {$ref: "#/components/schemas/Limit"}
    EditedPolicy:
      type: object
      description: A Policy, in which a rule needs no source.
      required: [unlisted, no_approver, prompt_timeout_ms, allow, ask, deny, saved_answers, credentials, budget,
                 on_evasion]
      additionalProperties: false
      properties:
        allow: {$ref: "#/components/schemas/EditedRules"}
        ask: {$ref: "#/components/schemas/EditedRules"}
        deny: {$ref: "#/components/schemas/EditedRules"}
        number: {$ref: "#/components/schemas/Policy/properties/number"}
        unlisted: {$ref: "#/components/schemas/Policy/properties/unlisted"}
        no_approver: {$ref: "#/components/schemas/Policy/properties/no_approver"}
        prompt_timeout_ms: {$ref: "#/components/schemas/Policy/properties/prompt_timeout_ms"}
        deny_lists: {$ref: "#/components/schemas/Policy/properties/deny_lists"}
        saved_answers: {$ref: "#/components/schemas/Policy/properties/saved_answers"}
        credentials: {$ref: "#/components/schemas/Policy/properties/credentials"}
        narrowings: {$ref: "#/components/schemas/Policy/properties/narrowings"}
        on_evasion: {$ref: "#/components/schemas/Policy/properties/on_evasion"}
        budget: {$ref: "#/components/schemas/Policy/properties/budget"}
    EditedRules:
      type: array
      items:
        type: [object, string]
        required: [rule]
        properties: {rule: {type: string}, source: {type: string}}
    Usage:
      type: object
      required: [upload_bytes, requests_in_last_minute, connections, flows, decisions, tokens,
                 tokens_in, tokens_out, tokens_cached, tokens_cache_write, download_bytes, allowed, refused]
      description: Bytes, decisions and tokens are of the session's whole life.
      properties:
        upload_bytes: {type: integer}
        download_bytes: {type: integer}
        allowed: {type: integer}
        refused: {type: integer}
        requests_in_last_minute: {type: integer}
        connections: {type: integer}
        flows: {type: integer}
        decisions:
          description: By reason code
          type: object
          additionalProperties: {type: integer}
        tokens: {type: integer, description: "In the session's life: the sum of the four below"}
        tokens_in: {type: integer}
        tokens_out: {type: integer}
        tokens_cached: {type: integer, description: Read from the provider's cache}
        tokens_cache_write: {type: integer, description: Written to it}
    Export:
      type: object
      required: [version, name, labels, added_allow, added_deny, placeholders, names]
      properties:
        version: {const: 1}
        name: {type: string}
        tenant: {type: [string, "null"]}
        labels: {$ref: "#/components/schemas/Strings"}
        policy:
          type: [object, "null"]
          required: [text, source]
          properties: {text: {type: string}, source: {type: string}}
        added_allow: {$ref: "#/components/schemas/Rules"}
        added_deny: {$ref: "#/components/schemas/Rules"}
        placeholders: {$ref: "#/components/schemas/Strings"}
        names: {type: array, items: {type: string}, description: In the order of their look-up}
        credential_history: {type: [object, "null"], description: The hosts that stay guarded}
        synthetic: {type: [string, "null"], description: The range of its names' addresses}
    Tenant:
      type: object
      required: [name, sessions, credentials, saved_answers, configured]
      properties:
        name: {type: string}
        sessions: {type: integer, description: Open and failed ones}
        credentials: {type: array, items: {type: string}, description: Its own}
        saved_answers: {type: integer}
        configured: {type: boolean, description: The config's `tenants` names it}
    TenantCredential:
      type: object
      required: [name, source_type, hosts, env]
      properties:
        name: {type: string}
        source_type: {type: string}
        hosts: {type: array, items: {type: string}}
        env: {type: array, items: {type: string}}
    Question:
      type: object
      required: [id, session, session_id, host, port, method, path, rule, ask_rule, expires]
      properties:
        id: {type: string}
        session: {type: string}
        session_id: {type: string}
        host: {type: string}
        port: {type: integer}
        method: {type: string}
        path: {type: string}
        rule: {type: string, description: What a yes would add}
        ask_rule: {type: string, description: Empty for an unlisted host}
        stated_reason: {type: string, description: Why the sandbox says that it needs the host}
        actions: {type: string, description: "What a git, GraphQL, MCP or model request does, or the provider that would send it"}
        key: {type: [string, "null"], description: "The workspace key whose real value a yes sends to the host, if the question is about one"}
        program: {type: [string, "null"], description: "In a run, the program that asked first, by its own word"}
        siblings: {type: [string, "null"], description: "The wildcard that a yes with `siblings` would add, if there is one"}
        takes_read_only: {type: boolean, description: False for a tunnel or a login}
        waiting: {type: integer, description: The session's other open questions}
        expires: {type: string, format: date-time}
    SessionEvent:
      type: object
      required: [time, session, session_id, labels]
      properties:
        time: {type: string, format: date-time}
        session: {type: string}
        session_id: {type: string}
        labels: {$ref: "#/components/schemas/Strings"}
        tenant: {type: string}
        resumed: {type: boolean, description: session_started}
        cause: {enum: [ended, expired, sandbox_gone, evasion, daemon_stopped], description: session_ended}
        by: {type: string, description: "session_updated, session_frozen, session_thawed"}
        expires: {type: [string, "null"], format: date-time, description: session_updated}
        usage: {$ref: "#/components/schemas/Usage", description: session_ended}
        policy_number: {type: integer, description: policy_updated}
        id: {type: string, description: "evasion: the flow's id in the audit log"}
        reason: {type: string, description: evasion}
        destination: {type: string, description: evasion}
        detail: {type: string, description: evasion}
        action: {enum: [alert, freeze, end], description: evasion}
    ProcessEvent:
      type: object
      required: [time]
      properties:
        time: {type: string, format: date-time}
        result: {enum: [ok, failed], description: config_reloaded}
        hook: {enum: [approver, evasion], description: hook_failed}
        detail: {type: string, description: hook_failed}
