// Every size, count and time that bounds what a sandbox or an origin can make the proxy hold.
// docs/reference/limits.md has each of them, and a test keeps the two alike.
#pragma once

#include <chrono>
#include <cstddef>

namespace postern::limits {

inline constexpr std::size_t kib = 1024;

// Parsers
inline constexpr std::size_t head_bytes = 64 * kib;  // a start line with its fields, or trailers
inline constexpr std::size_t head_fields = 256;
inline constexpr std::size_t chunk_line_bytes = 4 * kib;
inline constexpr std::size_t client_hello_bytes = 64 * kib;
inline constexpr std::size_t dns_message_bytes = 4 * kib;
inline constexpr std::size_t interim_replies = 32;
inline constexpr std::size_t logged_path_bytes = 1 * kib;
inline constexpr std::size_t secret_bytes = 16 * kib;
inline constexpr std::size_t slot_body_bytes = 4096 * kib;  // in which a credential may stand
inline constexpr std::size_t body_fields = 4096;            // at the top level of such a body

// What a git, GraphQL or MCP rule reads
inline constexpr std::size_t judged_body_bytes = 4096 * kib;
inline constexpr std::size_t push_command_bytes = 1024 * kib;
inline constexpr std::size_t graphql_document_bytes = 1024 * kib;
inline constexpr std::size_t nesting = 128;
inline constexpr std::size_t batch_requests = 256;
inline constexpr std::size_t actions = 8192;  // distinct refs, fields or tools
inline constexpr std::size_t action_name_bytes = 255;
inline constexpr std::size_t shown_action_bytes = 2 * kib;  // in a question
inline constexpr std::size_t logged_action_bytes = 4 * kib;
inline constexpr std::size_t method_overrides = 4;
inline constexpr std::size_t searched_first_bytes = 64 * kib;  // for an override or a secret
inline constexpr std::size_t workspace_secrets = 1024;         // injected, and as many watched for
inline constexpr std::size_t inflated_start_bytes = 1024 * kib;
inline constexpr std::size_t inflation = 64;  // decoded bytes for each one, beyond those
inline constexpr std::chrono::seconds judged_body_time{60};
inline constexpr std::chrono::seconds refused_pack_time{600};  // reading one in order to drop it

// What an `llm` rule reads
inline constexpr std::size_t llm_held_bytes = 256 * kib;          // before any of a request is sent
inline constexpr std::size_t llm_decoded_bytes = 64 * kib * kib;  // of a compressed one
inline constexpr std::size_t zstd_window_bytes = 8 * kib * kib;
inline constexpr std::size_t llm_actions = 256;  // distinct models and server tools
inline constexpr std::size_t llm_urls = 4096;    // distinct ones
inline constexpr std::size_t llm_url_bytes = 8 * kib;
inline constexpr std::size_t llm_all_url_bytes = 1024 * kib;
inline constexpr std::size_t form_head_bytes = 4 * kib;  // of one part
inline constexpr std::size_t llm_open_replies = 256;     // on one WebSocket
inline constexpr std::size_t llm_batch_files = 64;       // that a session remembers

// A compressed reply that is searched for a credential
inline constexpr std::size_t reply_codings = 2;                      // one over the other
inline constexpr std::size_t inflated_reply_bytes = 16 * kib * kib;  // at a stretch
inline constexpr std::size_t reply_inflation = 2048;  // decoded bytes for each one, beyond those

// Tokens that an origin issues, and redirects
inline constexpr std::size_t issuing_reply_bytes = 4096 * kib;  // as it comes, and decoded
inline constexpr std::size_t reply_tokens = 1024;               // in one of LFS
inline constexpr std::size_t issued_tokens = 4096;              // that a session holds
inline constexpr std::size_t issued_token_bytes = 8192 * kib;   // of those together
inline constexpr std::size_t request_tokens = 8;
inline constexpr std::chrono::seconds issued_token_time{86'400};
inline constexpr std::size_t registry_challenges = 256;
inline constexpr std::size_t remembered_redirects = 1024;
inline constexpr std::chrono::seconds redirect_time{600};

// A PostgreSQL login
inline constexpr std::size_t postgres_login_bytes = 16 * kib;  // of each message
inline constexpr std::size_t scram_iterations = 100'000;
inline constexpr std::size_t tried_placeholders = 32;
inline constexpr std::size_t salted_passwords = 128;  // that a session keeps

// SSH keys
inline constexpr std::size_t signed_object_bytes = 1024 * kib;  // a commit or a tag
inline constexpr std::size_t open_signatures = 8;               // of those, for each session
inline constexpr int signature_burst = 256;
inline constexpr std::chrono::milliseconds signature_interval{100};  // once the burst is spent
inline constexpr std::chrono::seconds ssh_agent_wait{60};            // room for a touch

// Buffers
inline constexpr std::size_t read_bytes = 128 * kib;       // taken from a socket in one turn
inline constexpr std::size_t short_read_bytes = 16 * kib;  // the same, when memory is short
inline constexpr std::size_t backlog_bytes = 128 * kib;    // unsent, before the producer pauses

// HTTP/2, per connection
inline constexpr std::size_t http2_streams = 128;
inline constexpr std::size_t http2_head_frames = 8;  // HEADERS and its CONTINUATIONs
// A head past `head_bytes` ends its stream, and past this its connection.
inline constexpr std::size_t http2_decoded_head_bytes = 4 * head_bytes;
inline constexpr std::size_t http2_window_bytes = 128 * kib;  // of each stream, at first
inline constexpr std::size_t http2_widest_window_bytes = 4096 * kib;
inline constexpr std::size_t http2_spare_window_bytes = 8192 * kib;  // shared by all that widen
inline constexpr std::size_t http2_backlog_bytes = 32 * kib;         // of each stream
inline constexpr std::size_t http2_unsent_frames = 8192;
inline constexpr int http2_reset_burst = 400;
inline constexpr std::chrono::milliseconds http2_reset_interval{10};  // once the burst is spent
inline constexpr std::size_t replayed_body_bytes = 64 * kib;  // kept in case a stream is refused
inline constexpr int origin_tries = 3;

// SSH, per connection
inline constexpr std::size_t ssh_command_bytes = 4 * kib;
inline constexpr std::size_t ssh_channels = 16;
inline constexpr std::size_t ssh_window_bytes = 4096 * kib;  // unread on a channel, or unsent
inline constexpr std::size_t ssh_other_packets = 65'536;     // than those of data
inline constexpr std::size_t ssh_error_bytes = 64 * kib;     // of an origin's stderr, unsent
inline constexpr std::size_t ssh_host_keys = 64;             // of one origin
inline constexpr std::chrono::seconds ssh_login_time{120};   // an agent may ask its user

// Per session
inline constexpr std::size_t http2_requests = 10'000;
inline constexpr std::size_t http2_origin_connections = 256;
inline constexpr std::size_t known_origin_versions = 256;
inline constexpr std::size_t connections = 10'000;
inline constexpr std::size_t session_memory_bytes = 512 * kib * kib;  // unless the config says
inline constexpr std::size_t open_lookups = 1024;                     // of different names
inline constexpr std::size_t open_record_queries = 64;         // over UDP, for other than addresses
inline constexpr std::size_t served_file_bytes = 256 * kib;    // of all its credentials' files
inline constexpr int dhcp_requests_per_second = 100;           // from a guest behind a tap
inline constexpr std::size_t uncaptured_names = 64;            // for loopback, from /etc/hosts
inline constexpr int wrong_passwords = 10;                     // at once, from one address
inline constexpr std::chrono::seconds wrong_password_time{5};  // for each one after that
inline constexpr std::size_t guessing_addresses = 1024;
inline constexpr std::size_t synthetic_names = 16'384;
inline constexpr std::size_t wildcard_synthetic_names = 20'480;  // of those that a rule covers
inline constexpr std::size_t listed_synthetic_names = 24'576;    // of those that a rule names
inline constexpr std::size_t open_questions = 8;
inline constexpr std::size_t questions_per_minute = 30;
inline constexpr std::size_t held_requests = 512;
inline constexpr std::size_t program_name_bytes = 48;
inline constexpr std::size_t program_lookups = 256;
inline constexpr std::size_t program_lookup_entries = 16'384;    // of /proc, for one connection
inline constexpr std::size_t program_lookup_descriptors = 4096;  // of one process
inline constexpr std::chrono::milliseconds program_lookup_time{250};
inline constexpr std::size_t held_body_bytes = 16 * kib * kib;  // one that is read whole
inline constexpr std::size_t session_held_body_bytes = 4 * held_body_bytes;
inline constexpr std::size_t idle_origin_connections = 256;
inline constexpr std::size_t summary_entries = 50;
inline constexpr std::size_t unmet_requests = 128;   // kept to suggest rules from
inline constexpr std::size_t unmet_paths = 8;        // of those, for one destination and method
inline constexpr std::size_t written_entries = 128;  // of each kind of write
inline constexpr std::size_t written_names = 32;     // of those, for one place and verb
inline constexpr std::size_t observed_body_bytes = 64 * kib;  // read only to say what it does

// Per run
inline constexpr std::size_t host_ports = 64;
inline constexpr std::size_t published_ports = 256;
inline constexpr std::size_t further_commands = 32;  // of `session exec`, at once
inline constexpr std::size_t late_mounts = 32;
inline constexpr std::size_t hinted_ports = 8;

// Per set-up of an agent
inline constexpr std::size_t setup_files = 20'000;  // with its folders
inline constexpr std::size_t setup_bytes = 256 * kib * kib;
inline constexpr std::size_t setup_file_bytes = 64 * kib * kib;

// For all sessions together
inline constexpr std::size_t least_daemon_memory = 16 * kib * kib;
inline constexpr std::size_t all_open_lookups = 16'384;     // each takes two of DNS's 65,536 ids
inline constexpr std::size_t memory_per_lookup = 64 * kib;  // of `daemon.memory`
inline constexpr std::size_t least_memory_share = 512 * kib;
inline constexpr std::size_t least_descriptor_share = 2;
inline constexpr std::size_t least_lookup_share = 4;
inline constexpr std::size_t least_table_share = 64 * kib;

// Per worker thread
inline constexpr std::size_t search_domains = 32;
inline constexpr std::size_t cached_leaves = 1024;
inline constexpr std::size_t unwritten_audit_records = 1024;  // kept while the disk is full

// Times
inline constexpr std::chrono::seconds handshake_time{30};  // to name a destination and finish TLS
inline constexpr std::chrono::seconds head_time{60};       // from a request's first byte
inline constexpr std::chrono::seconds client_idle_time{600};
inline constexpr std::chrono::seconds retiring_idle_time{3};  // in its place, after a takeover
inline constexpr std::chrono::seconds origin_idle_time{30};
// Idle for longer, a connection takes no other client's request that can't be sent twice.
inline constexpr std::chrono::milliseconds origin_trust_time{500};
inline constexpr std::chrono::seconds version_probe_time{2};  // for an origin to turn HTTP/1 away
inline constexpr std::chrono::seconds lookup_time{15};
inline constexpr std::chrono::seconds parent_lookup_time{1};  // of a name that a parent will dial
inline constexpr std::chrono::seconds connect_time{30};
inline constexpr std::chrono::seconds silence_time{5};  // before a silent client counts as not HTTP
inline constexpr std::chrono::seconds progress_time{60};  // between records of a long flow
inline constexpr std::chrono::milliseconds audit_sync_delay{500};
inline constexpr std::chrono::seconds linger_time{5};  // reading on after our last byte

}  // namespace postern::limits
