#include "tools/gateway/http/server.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <list>

#include "engine/base/percent_decoding.h"

namespace hearth::gateway {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using std::chrono::seconds;
using Parser = http::request_parser<http::buffer_body>;
using Verdict = HttpHandler::Verdict;

// Each holds a connection to the daemon. Further requests wait. Those without a body only ask what
// is there, and have threads of their own, so that long answers do not hold them up.
constexpr int kThreads = 32;
constexpr int kLookupThreads = 2;

// Well within the usual limit of 1,024 descriptors. A further connection replaces the one that has
// longest been without an admitted request.
constexpr size_t kMaxConnections = 512;

constexpr size_t kMaxHeaderBytes = 16 << 10;
constexpr size_t kMaxBytesOfAllBodies = 128 << 20;
constexpr size_t kPieceBytes = 16 << 10;

constexpr seconds kHeaderTime(10);
// Longer than clients keep a connection for reuse, so that it is they who close it.
constexpr seconds kIdleTime(120);
// A body may take this long, and a second more for each piece of it that has come.
constexpr seconds kBodyTime(30);
constexpr seconds kWriteTime(60);
// Closing at once on a client that is still sending would reset the connection, and lose the
// answer.
constexpr seconds kLingerTime(5);

class Connection;

// All but the pools belongs to the reading thread.
struct Shared {
  HttpHandler& handler;
  asio::thread_pool pool{kThreads};
  asio::thread_pool lookup_pool{kLookupThreads};
  size_t connections = 0;
  size_t body_bytes = 0;
  std::list<Connection*> replaceable;
};

class Connection {
 public:
  Connection(tcp::socket socket, Shared& shared) : stream_(std::move(socket)), shared_(shared) {
    ++shared_.connections;
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    --shared_.connections;
    shared_.body_bytes -= body_bytes_;
    shared_.replaceable.remove(this);
  }

  void Close() { stream_.close(); }

  asio::awaitable<void> Run() {
    stream_.socket().set_option(tcp::no_delay(true));
    for (bool goes_on = true, is_first = true; goes_on; is_first = false)
      goes_on = co_await Exchange(is_first);
    stream_.socket().shutdown(tcp::socket::shutdown_send);
    stream_.expires_after(kLingerTime);
    shared_.replaceable.push_back(this);
    while (!error_) co_await stream_.async_read_some(Spare(), Token());
  }

 private:
  asio::redirect_error_t<asio::use_awaitable_t<>> Token() { return {asio::use_awaitable, error_}; }

  asio::mutable_buffer Spare() {
    buffer_.clear();
    return buffer_.prepare(kPieceBytes);
  }

  asio::awaitable<void> ReadHeaders(Parser& parser, bool is_first) {
    shared_.replaceable.push_back(this);
    if (!is_first && buffer_.size() == 0) {
      stream_.expires_after(kIdleTime);
      const size_t bytes = co_await stream_.async_read_some(Spare(), Token());
      buffer_.commit(bytes);
    }
    stream_.expires_after(kHeaderTime);
    if (!error_) co_await http::async_read_header(stream_, buffer_, parser, Token());
    shared_.replaceable.remove(this);
  }

  Verdict Judge(Parser& parser, HttpRequest& request) {
    request.socket = stream_.socket().native_handle();
    request.remote_address = stream_.socket().remote_endpoint().address().to_string();
    if (error_ == http::error::header_limit || error_ == http::error::buffer_overflow)
      return {431,
              fmt::format("the headers are longer than the limit of {} bytes", kMaxHeaderBytes)};
    if (error_) return {400, "the request is malformed"};
    request.method = parser.get().method_string();
    const std::string_view target = parser.get().target();
    request.path = PercentDecoded(target.substr(0, target.find('?')));
    for (const auto& field : parser.get()) {
      std::string name(field.name_string());
      for (char& letter : name)
        letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
      std::string& value = request.headers[name];
      value.append(value.empty() ? "" : ", ").append(field.value());
    }
    Verdict verdict = shared_.handler.Admit(request);
    if (verdict.status != 0) return verdict;
    const std::string coding = request.Header("transfer-encoding");
    const std::string encoding = request.Header("content-encoding");
    if ((!encoding.empty() && !boost::beast::iequals(encoding, "identity")) ||
        (!coding.empty() && !boost::beast::iequals(coding, "chunked")))
      return {415, "send the body uncompressed"};
    return parser.content_length().value_or(0) > verdict.most_body_bytes ? TooLong(verdict)
                                                                         : verdict;
  }

  static Verdict TooLong(const Verdict& verdict) {
    return {413,
            fmt::format("the body is longer than the limit of {} bytes", verdict.most_body_bytes)};
  }

  asio::awaitable<void> ReadBody(Parser& parser, HttpRequest& request, Verdict& verdict) {
    const auto start = std::chrono::steady_clock::now();
    if (!parser.is_done() && boost::beast::iequals(request.Header("expect"), "100-continue")) {
      constexpr std::string_view kGoOn = "HTTP/1.1 100 Continue\r\n\r\n";
      co_await asio::async_write(stream_, asio::buffer(kGoOn), Token());
    }
    std::string piece(kPieceBytes, 0);
    buffer_.reserve(kPieceBytes);
    while (!parser.is_done() && verdict.status == 0) {
      parser.get().body().data = piece.data();
      parser.get().body().size = piece.size();
      stream_.expires_at(start + kBodyTime + seconds(body_bytes_ / kPieceBytes));
      co_await http::async_read_some(stream_, buffer_, parser, Token());
      const size_t bytes = piece.size() - parser.get().body().size;
      request.body.append(piece, 0, bytes);
      body_bytes_ += bytes;
      shared_.body_bytes += bytes;
      if (error_ && error_ != http::error::need_buffer)
        verdict = {400, "the body is malformed or cut off"};
      if (body_bytes_ > verdict.most_body_bytes && verdict.status == 0) verdict = TooLong(verdict);
      if (shared_.body_bytes > kMaxBytesOfAllBodies)
        verdict = {503, "the gateway holds too many bodies at once"};
    }
  }

  static asio::awaitable<void> Serve(HttpHandler& handler, const HttpRequest& request,
                                     HttpResponse& response) {
    handler.Serve(request, response);
    co_return;
  }

  // Returns whether the connection takes another request.
  asio::awaitable<bool> Exchange(bool is_first) {
    Parser parser;
    parser.header_limit(kMaxHeaderBytes);
    parser.body_limit(UINT64_MAX);
    co_await ReadHeaders(parser, is_first);
    if (error_ && (!parser.got_some() || !stream_.socket().is_open())) co_return false;
    HttpRequest request;
    Verdict verdict = Judge(parser, request);
    if (verdict.status == 0) co_await ReadBody(parser, request, verdict);
    const bool is_whole = parser.is_done(), has_body = !request.body.empty();
    HttpResponse response({request.socket, is_whole && parser.keep_alive(),
                           parser.get().version() >= 11, request.method == "HEAD"});
    if (verdict.status != 0) {
      shared_.handler.Refuse(request, verdict, response);
    } else {
      asio::thread_pool& pool = has_body ? shared_.pool : shared_.lookup_pool;
      co_await asio::co_spawn(pool, Serve(shared_.handler, request, response), asio::use_awaitable);
    }
    std::string().swap(request.body);
    shared_.body_bytes -= std::exchange(body_bytes_, 0);
    const std::string rest = response.Finish();
    stream_.expires_after(kWriteTime);
    if (verdict.status != 0 || !has_body) shared_.replaceable.push_back(this);
    co_await asio::async_write(stream_, asio::buffer(rest), Token());
    shared_.replaceable.remove(this);
    co_return !error_ && response.keeps_alive();
  }

  boost::beast::tcp_stream stream_;
  boost::beast::flat_buffer buffer_{2 * kMaxHeaderBytes};
  Shared& shared_;
  error_code error_;
  size_t body_bytes_ = 0;
};

// A failure of the socket throws, which ends this connection and no other.
asio::awaitable<void> Converse(tcp::socket socket, Shared& shared) {
  Connection connection(std::move(socket), shared);
  co_await connection.Run();
}

asio::awaitable<void> AcceptAll(tcp::acceptor& acceptor, Shared& shared) {
  asio::steady_timer pause(acceptor.get_executor());
  while (true) {
    error_code error;
    tcp::socket socket =
        co_await acceptor.async_accept(asio::redirect_error(asio::use_awaitable, error));
    if (error) {
      // Such as a lack of descriptors, which passes.
      pause.expires_after(std::chrono::milliseconds(100));
      co_await pause.async_wait(asio::use_awaitable);
      continue;
    }
    if (shared.connections >= kMaxConnections) {
      if (shared.replaceable.empty()) continue;
      shared.replaceable.front()->Close();
      shared.replaceable.pop_front();
    }
    asio::co_spawn(acceptor.get_executor(), Converse(std::move(socket), shared), asio::detached);
  }
}

}  // namespace

std::string_view ReasonPhrase(int status) {
  return http::obsolete_reason(http::int_to_status(status));
}

Status RunHttpServer(const std::string& host, int port, HttpHandler& handler,
                     const std::function<void(int)>& on_listening) {
  asio::io_context context(1);
  try {
    const auto found =
        tcp::resolver(context).resolve(host, std::to_string(port), tcp::resolver::passive);
    tcp::acceptor acceptor(context, found.begin()->endpoint());
    Shared shared{handler};
    on_listening(acceptor.local_endpoint().port());
    asio::co_spawn(context, AcceptAll(acceptor, shared), asio::detached);
    context.run();
  } catch (const boost::system::system_error& error) {
    return Fail(ErrorCode::kIo, "cannot listen on {}, port {}: {}", host, port,
                error.code().message());
  }
  return Fail(ErrorCode::kInternal, "the server has stopped accepting connections");
}

}  // namespace hearth::gateway
