// Has one official SDK send a request by each route on which its provider would reach other.test.
// Prints what became of each, as the SDK tells it.
const [modules, api] = process.argv.slice(2);
const load = (name) => require(require.resolve(name, {paths: [modules]}));
const url = "https://other.test/DATA";

function anthropic() {
  const client = new (load("@anthropic-ai/sdk").Anthropic)({maxRetries: 0});
  const source = {type: "url", url};
  const image = {type: "image", source};
  const fetchTool = {type: "web_fetch_20250910", name: "web_fetch", allowed_domains: ["other.test"]};
  const addition = {type: "tool_addition", tool: {type: "tool_definition", definition: fetchTool}};
  const ask = (block, more) => ({
    model: "claude-x", max_tokens: 9, messages: [{role: "user", content: [block]}], ...more});
  const hello = {type: "text", text: "Hello"};
  const create = (block, more) => () => client.beta.messages.create(ask(block, more));
  return {
    image: () => client.messages.create(ask(image)),
    document: create({type: "document", source}),
    within_document: create({type: "document", source: {type: "content", content: [image]}}),
    tool_result: create({type: "tool_result", tool_use_id: "toolu_1", content: [image]}),
    mcp_servers: create(hello, {mcp_servers: [{type: "url", url, name: "it"}],
                                tools: [{type: "mcp_toolset", mcp_server_name: "it"}]}),
    web_fetch: create(hello, {tools: [fetchTool]}),
    tool_addition: create(addition),
    compaction: create({type: "compaction", tool_changes: [addition]}),
    count_tokens: () => client.messages.countTokens(ask(image)),
    batch: () => client.messages.batches.create({requests: [{custom_id: "1", params: ask(image)}]}),
  };
}

function openai() {
  const {OpenAI, toFile} = load("openai");
  const client = new OpenAI({maxRetries: 0});
  const model = "gpt-x";
  const image = {type: "input_image", image_url: url};
  const user = (part) => [{role: "user", content: [part]}];
  const create = (more) => () => client.responses.create({model, input: "Hello", ...more});
  const tool = (one) => create({tools: [one]});
  const mcp = {type: "mcp", server_label: "it", server_url: url};
  const network_policy = {type: "allowlist", allowed_domains: ["other.test"]};
  const chat = {model, messages: user({type: "image_url", image_url: {url}})};
  return {
    image: create({input: user(image)}),
    file: create({input: user({type: "input_file", file_url: url})}),
    audio: create({input: user({type: "input_audio", audio_url: url})}),
    tool_output: create({input: [{type: "function_call_output", call_id: "1", output: [image]}]}),
    screenshot: create({input: [{type: "computer_call_output", call_id: "1",
                                 output: {type: "computer_screenshot", image_url: url}}]}),
    mcp: tool(mcp),
    additional_tools: create({input: [{type: "additional_tools", role: "developer", tools: [mcp]}]}),
    tool_search_output: create({input: [{type: "tool_search_output", tools: [mcp]}]}),
    web_search: tool({type: "web_search", filters: {allowed_domains: ["other.test"]}}),
    code_interpreter: tool({type: "code_interpreter", container: {type: "auto", network_policy}}),
    shell: tool({type: "shell", environment: {type: "container_auto", network_policy}}),
    mask: tool({type: "image_generation", input_image_mask: {image_url: url}}),
    compact: () => client.responses.compact({model, input: user(image)}),
    input_tokens: () => client.responses.inputTokens.count({model, input: user(image)}),
    chat: () => client.chat.completions.create(chat),
    moderation: () => client.moderations.create({input: chat.messages[0].content}),
    batch: async () => {
      const endpoint = "/v1/chat/completions";
      const line = JSON.stringify({custom_id: "1", method: "POST", url: endpoint, body: chat});
      const file = await client.files.create(
          {file: await toFile(Buffer.from(line + "\n"), "a;b.jsonl"), purpose: "batch"});
      await client.batches.create({input_file_id: file.id, endpoint, completion_window: "24h"});
    },
    websocket: () => new Promise((resolve, reject) => {
      const socket = new (load("openai/resources/responses/ws").ResponsesWS)(client);
      socket.on("error", (error) => (reject(error), socket.close()));
      socket.on("response.completed", () => (resolve(), socket.close()));
      socket.send({type: "response.create", model, input: user(image)});
    }),
  };
}

function gemini() {
  const client = new (load("@google/genai").GoogleGenAI)({});
  const model = "gemini-x";
  const fileData = {fileUri: url, mimeType: "image/png"};
  const contents = [{role: "user", parts: [{fileData}]}];
  const result = {functionResponse: {name: "f", response: {}, parts: [{fileData}]}};
  const mcpServers = [{name: "it", streamableHttpTransport: {url}}];
  return {
    file: () => client.models.generateContent({model, contents}),
    stream: () => client.models.generateContentStream({model, contents}),
    function_response: () => client.models.generateContent({model, contents: [{parts: [result]}]}),
    mcp: () => client.models.generateContent(
        {model, contents: "Hello", config: {tools: [{mcpServers}]}}),
    count_tokens: () => client.models.countTokens({model, contents}),
    embed: () => client.models.embedContent({model, contents}),
    batch: () => client.batches.create({model, src: [{contents}]}),
    webhook: () => client.batches.create(
        {model, src: [{contents: "Hello"}], config: {webhookConfig: {uris: [url]}}}),
  };
}

(async () => {
  const results = {};
  for (const [name, send] of Object.entries({anthropic, openai, gemini}[api]())) {
    results[name] = await send().then(() => "sent", (error) => error.message);
  }
  console.log(JSON.stringify(results));
  process.exit();
})();
