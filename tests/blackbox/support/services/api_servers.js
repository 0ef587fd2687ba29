// Serves /mcp with the official MCP SDK, and /graphql with graphql-js over a sliver of GitHub's
// schema. GET /ran gives the tools and mutations that have run.
const http = require("node:http");
const { randomUUID } = require("node:crypto");
const { buildSchema, execute, parse } = require("graphql");
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const {
  StreamableHTTPServerTransport,
} = require("@modelcontextprotocol/sdk/server/streamableHttp.js");

const ran = [];
const noted = (name, result) => () => (ran.push(name), result);

// Without validation, graphql-js passes over the fields that this leaves out.
const schema = buildSchema(`
  scalar MergePullRequestInput
  scalar AddCommentInput
  type Query { repository(owner: String, name: String): Repository }
  type Repository { pullRequest(number: Int): PullRequest }
  type PullRequest {
    id: ID, number: Int, title: String, state: String, url: String, mergeStateStatus: String
  }
  type Payload { clientMutationId: String }
  type Mutation {
    mergePullRequest(input: MergePullRequestInput): Payload
    addComment(input: AddCommentInput): Payload
  }`);
const pullRequest = {
  id: "PR_1", number: 1, title: "Oil the hinges", state: "OPEN", mergeStateStatus: "CLEAN",
  url: "https://forge.test/acme/widget/pull/1",
};
const rootValue = {
  repository: { pullRequest },
  mergePullRequest: noted("mergePullRequest", {}),
  addComment: noted("addComment", {}),
};

async function serveGraphql(request, response) {
  let body = "";
  for await (const piece of request) body += piece;
  const url = new URL(request.url, "http://localhost");
  const { query, variables } = body ? JSON.parse(body) : Object.fromEntries(url.searchParams);
  const document = parse(query);
  const result = await execute({ schema, document, rootValue, variableValues: variables });
  response.end(JSON.stringify(result));
}

const sessions = new Map();

async function serveMcp(request, response) {
  let transport = sessions.get(request.headers["mcp-session-id"]);
  if (!transport) {
    const server = new McpServer({ name: "notes", version: "1" });
    for (const name of ["get_note", "get_secret", "erase"]) {
      server.registerTool(name, {}, noted(name, { content: [{ type: "text", text: "done" }] }));
    }
    server.registerResource("all", "notes://all", {}, noted("notes://all", { contents: [] }));
    transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await server.connect(transport);
  }
  await transport.handleRequest(request, response);
}

const [address, port] = process.argv.slice(2);
http.createServer((request, response) => {
  if (request.url === "/ran") return response.end(JSON.stringify(ran));
  return (request.url === "/mcp" ? serveMcp : serveGraphql)(request, response);
}).listen(port, address, () => console.log("listening"));
