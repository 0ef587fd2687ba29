#include "proxy/flow/memory.hpp"

#include <algorithm>

#include "proxy/core/encoding.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/ipc/takeover_messages.hpp"
#include "proxy/policy/credentials/database.hpp"

namespace postern {

// These forms pass between releases. A new member must be optional.

BOOST_DESCRIBE_STRUCT(Earner, (), (credential, issuer))
BOOST_DESCRIBE_STRUCT(Provenance, (), (earners, lease_ends, plaintext))
BOOST_DESCRIBE_STRUCT(TokenTerms, (), (hosts, header, vouched, batch_path, provenance))
BOOST_DESCRIBE_STRUCT(Link, (), (destination, tls, path, query))
BOOST_DESCRIBE_STRUCT(Reach, (), (destination, method, target, plaintext, with_key, tool))
BOOST_DESCRIBE_STRUCT(RequestSize, (),
                      (bytes, media_bytes, most_output_tokens, is_streamed, is_deferred))

namespace remembered {

using Time = std::chrono::milliseconds;

struct Token {
  std::string placeholder;
  SecretInTransit value;
  TokenTerms terms;
  WallTime expires;
};
BOOST_DESCRIBE_STRUCT(Token, (), (placeholder, value, terms, expires))

struct Challenge {
  Destination registry;
  Link realm;
  std::string service;
};
BOOST_DESCRIBE_STRUCT(Challenge, (), (registry, realm, service))

struct Redirect {
  Destination destination;
  std::string path_digest;  // in base64
  std::vector<std::string> placeholders;
  Time age;
};
BOOST_DESCRIBE_STRUCT(Redirect, (), (destination, path_digest, placeholders, age))

struct BatchFile {
  Destination provider;
  std::string id;
  std::string model;
  RequestSize size;
  std::vector<Action> actions;
  std::vector<Reach> reaches;
};
BOOST_DESCRIBE_STRUCT(BatchFile, (), (provider, id, model, size, actions, reaches))

struct Masked {
  std::string credential;
  std::vector<SecretInTransit> values;
  std::vector<Rule> hosts;
  bool aws;
};
BOOST_DESCRIBE_STRUCT(Masked, (), (credential, values, hosts, aws))

struct Withdrawal {
  std::string credential;
  std::string why;
};
BOOST_DESCRIBE_STRUCT(Withdrawal, (), (credential, why))

struct Guesser {
  std::optional<std::string> source;  // none: those that the table had no room for
  Time forgiven_in;
};
BOOST_DESCRIBE_STRUCT(Guesser, (), (source, forgiven_in))

struct Database {
  std::string client_key;  // in base64
  std::string server_key;  // likewise
  bool verified;
  Destination destination;
  std::vector<Action> actions;
  bool approved_once;
};
BOOST_DESCRIBE_STRUCT(Database, (),
                      (client_key, server_key, verified, destination, actions, approved_once))

}  // namespace remembered

// The one class that may look into each of a session's tables.
class MemoryOfSession {
 public:
  explicit MemoryOfSession(LiveSession& live) : live_(live) {}

  json::object write(bool only_news) {
    only_news_ = only_news;
    write_answers();
    write_tokens();
    write_redirects();
    write_batch_files();
    write_databases();
    if (!only_news || written_.contains("tokens")) write_masks();
    if (!only_news) write_mishaps();
    return std::move(written_);
  }

  void read(const json::value& memory) {
    read_list<OwnAnswers>(memory, "answers");
    read_list<remembered::Token>(memory, "tokens");
    read_list<remembered::Challenge>(memory, "challenges");
    read_list<remembered::Redirect>(memory, "redirects");
    read_list<remembered::BatchFile>(memory, "batch_files");
    read_list<remembered::Database>(memory, "databases");
    read_list<remembered::Masked>(memory, "masked");
    read_list<remembered::Withdrawal>(memory, "withdrawals");
    read_list<remembered::Guesser>(memory, "guessers");
    read_list<Blocked>(memory, "denials");
  }

 private:
  template <class Item>
  void add(std::string_view list, const Item& item) {
    json::value& items = written_[list];
    (items.is_array() ? items.get_array() : items.emplace_array()).push_back(to_json(item));
  }

  template <class Item>
  void read_list(const json::value& memory, std::string_view list) {
    const auto* items = json_member(memory, list).if_array();
    if (items == nullptr) return;
    for (const json::value& text : *items) {
      if (auto item = from_json<Item>(text)) take(std::move(*item));
    }
  }

  bool is_due(bool& is_told) const { return !std::exchange(is_told, true) || !only_news_; }

  static remembered::Time rounded(Clock::duration time) {
    return std::chrono::ceil<remembered::Time>(time);
  }

  // One item for each, so that a rule that can't be read takes no other with it.
  void write_answers() {
    const OwnAnswers& all = live_.session.answers_.own();
    OwnAnswers& told = live_.told_answers;
    if (only_news_ && all == told) return;
    for (const auto list :
         {&OwnAnswers::hosts, &OwnAnswers::requests, &OwnAnswers::denied, &OwnAnswers::set_aside}) {
      for (const Rule& rule : all.*list) {
        if (only_news_ && is_among(told.*list, rule)) continue;
        OwnAnswers one;
        (one.*list).push_back(rule);
        add("answers", one);
      }
    }
    told = all;
  }

  void take(const OwnAnswers& answers) { live_.session.adopt_answers(answers); }

  void write_tokens() {
    const auto now = wall_now();
    for (const auto& token : live_.issued.tokens_) {
      if (!is_due(token->is_told) || token->expires <= now) continue;
      add("tokens",
          remembered::Token{token->placeholder, {token->value}, token->terms, token->expires});
    }
    if (!is_due(live_.issued.are_challenges_told_)) return;
    for (const auto& [registry, asked] : live_.issued.challenges()) {
      add("challenges", remembered::Challenge{registry, asked.realm, asked.service});
    }
  }

  void take(remembered::Token token) {
    live_.issued.adopt({std::move(token.placeholder), std::move(token.value.secret),
                        std::move(token.terms), token.expires});
  }

  void take(remembered::Challenge challenge) {
    live_.issued.note_challenge(challenge.registry,
                                {std::move(challenge.realm), std::move(challenge.service)});
  }

  void write_redirects() {
    for (auto& entry : live_.redirects.entries_) {
      const auto age = rounded(Clock::now() - entry.time);
      if (!is_due(entry.is_told) || age > limits::redirect_time) continue;
      add("redirects", remembered::Redirect{entry.destination, to_base64(entry.path_digest),
                                            entry.placeholders, age});
    }
  }

  void take(remembered::Redirect redirect) {
    auto digest = from_base64(redirect.path_digest);
    if (!digest) return;
    const auto age =
        std::clamp<remembered::Time>(redirect.age, remembered::Time(0), limits::redirect_time);
    live_.redirects.add({std::move(redirect.destination), std::move(*digest),
                         std::move(redirect.placeholders), Clock::now() - age});
  }

  void write_batch_files() {
    auto& files = live_.batch_files.files_;
    for (auto file = files.rbegin(); file != files.rend(); ++file) {  // the oldest first
      if (!is_due(file->is_told)) continue;
      const LlmFindings& found = file->findings;
      add("batch_files", remembered::BatchFile{file->provider, file->id, found.model, found.size,
                                               found.actions(), found.reaches()});
    }
  }

  void take(remembered::BatchFile file) {
    LlmFindings found;
    found.model = std::move(file.model);
    found.size = file.size;
    const auto fits = [&found](auto& each) { return found.add(std::move(each)).has_value(); };
    if (!std::ranges::all_of(file.actions, fits) || !std::ranges::all_of(file.reaches, fits))
      return;
    live_.batch_files.remember(std::move(file.provider), std::move(file.id), found);
  }

  // A cancel request comes on a new connection, and so to the successor.
  void write_databases() {
    for (auto& [key, backend] : live_.postgres.backends) {
      if (!is_due(backend.is_told)) continue;
      const auto& content = backend.login.content;
      add("databases", remembered::Database{to_base64(key), to_base64(backend.key),
                                            backend.verified, backend.login.destination,
                                            content ? content->actions : std::vector<Action>(),
                                            backend.consent == Consent::once});
    }
  }

  void take(remembered::Database database) {
    auto client_key = from_base64(database.client_key);
    auto server_key = from_base64(database.server_key);
    if (!client_key || !server_key) return;
    Content content{Language::postgres, "", std::move(database.actions)};
    live_.postgres.adopt(
        std::move(*client_key),
        {login_attempt(database.destination, std::make_shared<const Content>(std::move(content))),
         database.approved_once ? Consent::once : Consent::none, std::move(*server_key),
         database.verified});
  }

  // An origin may send back later what it was given before the takeover.
  void write_masks() {
    for (const auto& [name, entry] : live_.leases.entries_) {
      remembered::Masked masked{name, {}, entry.hosts, entry.holds_aws_keys};
      masked.values.reserve(entry.recent_values.size());
      for (const Secret& value : entry.recent_values) masked.values.push_back({value});
      add("masked", masked);
    }
  }

  void take(const remembered::Masked& masked) {
    Leases::Entry& entry = live_.leases.entries_[masked.credential];
    entry.holds_aws_keys = entry.holds_aws_keys || masked.aws;
    for (const Rule& rule : masked.hosts) add_once(entry.hosts, rule);
    for (const auto& value : masked.values) live_.leases.note_value(entry, value.secret);
  }

  void write_mishaps() {
    for (const auto& [name, why] : live_.session.withdrawn_credentials_) {
      add("withdrawals", remembered::Withdrawal{name, why});
    }
    const auto now = Clock::now();
    const PasswordGuesses& guesses = live_.password_guesses;
    for (const auto& [source, time] : guesses.forgiven_at_) {
      if (time > now) add("guessers", remembered::Guesser{source, rounded(time - now)});
    }
    if (const auto time = guesses.others_forgiven_at_; time > now) {
      add("guessers", remembered::Guesser{std::nullopt, rounded(time - now)});
    }
    for (const Blocked& denial : live_.session.summary_.blocked) add("denials", denial);
  }

  void take(const remembered::Withdrawal& withdrawal) {
    live_.session.withdraw_credential(withdrawal.credential, withdrawal.why);
  }

  void take(const remembered::Guesser& guesser) {
    PasswordGuesses& guesses = live_.password_guesses;
    const bool fits = guesser.source && guesses.forgiven_at_.size() < limits::guessing_addresses;
    auto& time = fits ? guesses.forgiven_at_[*guesser.source] : guesses.others_forgiven_at_;
    const auto wait =
        std::clamp<remembered::Time>(guesser.forgiven_in, remembered::Time(0),
                                     limits::wrong_passwords * limits::wrong_password_time);
    time = std::max(time, Clock::now() + wait);
  }

  void take(Blocked denial) {
    auto& denials = live_.session.summary_.blocked;
    if (denials.size() < limits::summary_entries) denials.push_back(std::move(denial));
  }

  LiveSession& live_;
  json::object written_;
  bool only_news_ = false;
};

namespace {

// A successor that is stuck must not hold up the reply that waits for it.
Task<> send_memory(Channel& supervisor, SessionLearned message) {
  auto pending = supervisor.call(message);
  co_await within(limits::handshake_time, std::move(pending));
}

}  // namespace

json::value whole_memory_of(LiveSession& live) {
  return MemoryOfSession(live).write(false);
}

void recall(LiveSession& live, const json::value& memory) {
  const Holdings::Scope session(live.holdings);
  MemoryOfSession(live).read(memory);
}

void tell_successor(LiveSession& live, json::value memory) {
  live.telling.spawn(
      send_memory(live.session.supervisor(), {live.session.id(), std::move(memory)}));
}

void share_news(LiveSession& live) {
  if (!live.session.has_successor()) return;
  auto news = MemoryOfSession(live).write(true);
  if (!news.empty()) tell_successor(live, std::move(news));
}

Task<> news_shared(LiveSession& live) {
  share_news(live);
  return live.telling.join();
}

}  // namespace postern
