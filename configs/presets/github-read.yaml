description: Clone, fetch and read on GitHub, with GH_TOKEN if it is set
allow:
  - {host: github.com, methods: [GET, HEAD]}
  - {host: github.com, git: {repos: ["*/*"]}}
  - host: api.github.com
    methods: [GET, HEAD]
    paths: [/, /meta, /rate_limit, /versions, /zen, /octocat, /emojis, /events, /issues,
            /notifications, /repos/**, /repositories/**, /networks/**, /search/**, /user, /user/**,
            /users/**, /orgs/**, /organizations/**, /teams/**, /gists, /gists/**, /licenses,
            /licenses/**, /gitignore/**, /advisories, /advisories/**]
  - {host: api.github.com, paths: [/graphql], graphql: {mutations: false}}
  - {host: codeload.github.com, methods: [GET, HEAD]}
  - {host: raw.githubusercontent.com, methods: [GET, HEAD]}
  - {host: objects.githubusercontent.com, methods: [GET, HEAD]}
  - {host: release-assets.githubusercontent.com, methods: [GET, HEAD]}
  - {host: github-cloud.githubusercontent.com, methods: [GET, HEAD]}
  - {host: media.githubusercontent.com, methods: [GET, HEAD]}
  - {host: gist.githubusercontent.com, methods: [GET, HEAD]}
  - {host: patch-diff.githubusercontent.com, methods: [GET, HEAD]}
  - {host: "*.actions.githubusercontent.com", methods: [GET, HEAD]}
deny:
  - {host: github.com, paths: [/login/**, /session, /sessions/**, /settings/**]}
  - host: api.github.com
    paths:
      - /authorizations/**
      - /applications/**
      - /app-manifests/**
      - /copilot_internal/**
      - /app/installations/*/access_tokens
  - host: api.github.com
    methods: [POST]
    paths:
      - /user/keys
      - /user/gpg_keys
      - /user/ssh_signing_keys
      - /repos/*/*/keys
      - /repositories/*/keys
      - /**/actions/runners/registration-token
      - /**/actions/runners/remove-token
      - /**/actions/runners/generate-jitconfig
# If one of these names another server, the token may be that one's.
servers: {GH_HOST: github.com, GITHUB_SERVER_URL: github.com}
credentials:
  github:
    hosts: [github.com, api.github.com, uploads.github.com, raw.githubusercontent.com]
    env: [GH_TOKEN, GITHUB_TOKEN]
    source:
      - {type: env, name: GH_TOKEN}
      - {type: env, name: GITHUB_TOKEN}
ssh_through_https: github.com
# git reads no token from the environment, so a helper hands it the placeholder.
env:
  GIT_CONFIG_COUNT: "1"
  GIT_CONFIG_KEY_0: credential.https://github.com.helper
  GIT_CONFIG_VALUE_0: >-
    !f() { test "$1" = get && test -n "$GH_TOKEN" &&
    printf 'username=x-access-token\npassword=%s\n' "$GH_TOKEN"; :; }; f
