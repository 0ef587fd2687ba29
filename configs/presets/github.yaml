description: Read, push, and work on issues, pull requests and releases on GitHub, with GH_TOKEN if it is set
presets: [github-read]
allow:
  - {host: github.com, methods: [POST], paths: [/*/*/git-receive-pack, /*/*/info/lfs/**]}
  # Nothing here gives access that outlasts the session, as a hook, a key or a collaborator would.
  - host: api.github.com
    methods: [POST, PUT, PATCH, DELETE]
    paths:
      - /repos/*/*/issues
      - /repos/*/*/issues/**
      - /repos/*/*/pulls
      - /repos/*/*/pulls/**
      - /repos/*/*/labels
      - /repos/*/*/labels/**
      - /repos/*/*/milestones
      - /repos/*/*/milestones/*
      - /repos/*/*/comments/**
      - /repos/*/*/commits/*/comments
      - /repos/*/*/contents/**
      - /repos/*/*/git/**
      - /repos/*/*/releases
      - /repos/*/*/releases/**
      - /repos/*/*/check-runs
      - /repos/*/*/check-runs/*
  - host: api.github.com
    methods: [POST]
    paths:
      - /markdown
      - /repos/*/*/forks
      - /repos/*/*/merges
      - /repos/*/*/merge-upstream
      - /repos/*/*/statuses/*
      - /repos/*/*/actions/runs/*/cancel
      - /repos/*/*/actions/runs/*/rerun
      - /repos/*/*/actions/runs/*/rerun-failed-jobs
      - /repos/*/*/actions/jobs/*/rerun
      - /repos/*/*/actions/workflows/*/dispatches
  - host: api.github.com
    paths: [/graphql]
    graphql:
      mutations: [
        createCommitOnBranch, createLinkedBranch, createRef, updateRef, deleteRef,
        createIssue, updateIssue, closeIssue, reopenIssue, addSubIssue, removeSubIssue,
        addComment, updateIssueComment, deleteIssueComment, addReaction, removeReaction,
        addLabelsToLabelable, removeLabelsFromLabelable, addAssigneesToAssignable,
        removeAssigneesFromAssignable, replaceActorsForAssignable,
        createPullRequest, updatePullRequest, updatePullRequestBranch, closePullRequest,
        reopenPullRequest, revertPullRequest, markPullRequestReadyForReview,
        convertPullRequestToDraft, mergePullRequest, enablePullRequestAutoMerge,
        disablePullRequestAutoMerge, enqueuePullRequest, dequeuePullRequest,
        requestReviews, requestReviewsByLogin, addPullRequestReview, submitPullRequestReview,
        addPullRequestReviewComment, addPullRequestReviewThread, addPullRequestReviewThreadReply,
        resolveReviewThread, unresolveReviewThread,
        addProjectV2ItemById, updateProjectV2ItemFieldValue, addDiscussionComment]
  - {host: uploads.github.com, methods: [POST], paths: [/repos/*/*/releases/*/assets]}
allow_with_token:
  # Git LFS stores objects here, and then has them verified, with keys that GitHub hands out.
  - {host: github-cloud.s3.amazonaws.com, methods: [GET, HEAD, PUT]}
  - {host: lfs.github.com, methods: [POST]}
