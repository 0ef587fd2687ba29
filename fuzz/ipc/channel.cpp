// The input is what a proxy that has been taken over writes to a channel: once as it is, and once
// with each line framed as a message.
#include "net/far_end.hpp"
#include "proxy/core/text.hpp"
#include "proxy/ipc/lease_messages.hpp"
#include "proxy/ipc/notary_messages.hpp"
#include "proxy/ipc/upkeep_messages.hpp"
#include "target.hpp"

namespace postern {
namespace {

struct Heard {
  std::vector<json::value> messages;
  std::optional<std::string> failure;
  bool operator==(const Heard&) const = default;
};

template <class Message>
json::value checked_json(const Message& message) {
  auto written = to_json(message);
  const auto again = from_json<Message>(written);
  ensure(again && to_json(*again) == written, "a message reads back as itself");
  return written;
}

template <class... Message>
void listen_for(Channel& channel, Heard& heard) {
  const auto note = [&heard](const auto& message) {
    heard.messages.push_back(checked_json(message));
  };
  (channel.on<Message>(note), ...);
}

template <class Message>
Task<> ask(Channel& channel, Message message) {
  const auto reply = co_await channel.call(message);
  if (reply) checked_json(*reply);
}

Task<> note_failure(Channel& channel, Heard& heard) {
  const Error why = co_await channel.closed();
  ensure(printable(why.message, why.message.size()) == why.message,
         "an error is safe for a terminal");
  heard.failure = why.message;
}

Task<Heard> hear(std::string_view bytes, std::size_t piece) {
  Heard heard;
  FarEnd proxy;
  Channel channel(proxy.take_other_end(), "the proxy");
  listen_for<Question, QuestionClosed, EvasionSeen, IssueLeaf, LeaseCredential, LeaseRejected,
             OpenAuditStream, SignCheckpoint, SealAuditStream>(channel, heard);
  Jobs jobs;
  jobs.spawn(note_failure(channel, heard));
  jobs.spawn(ask(channel, EndSession{}));
  jobs.spawn(ask(channel, AnswerQuestion{}));
  jobs.spawn(ask(channel, ListNames{}));
  const std::function<bool()> receive = [&proxy] { return proxy.receive(); };
  for (std::size_t at = 0; at < bytes.size(); at += piece) {
    co_await next_turn();
    proxy.send(bytes.substr(at, piece));
  }
  co_await settle(receive);
  proxy.finish_sending();
  co_await jobs.join();
  co_return heard;
}

}  // namespace

void fuzz(std::string_view input) {
  std::string framed;
  for (const auto line : split(input, '\n')) framed += channel_frame(line);
  Loop loop;
  loop.run(hear(input, input.size()));
  const auto whole = loop.run(hear(framed, framed.size()));
  const auto in_pieces = loop.run(hear(framed, 3 + (framed.size() / 7)));
  ensure(whole == in_pieces, "where the input is split does not matter");
}

}  // namespace postern
