// An HTTP request, and the response that a handler writes to it.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace hearth::gateway {

struct HttpRequest {
  std::string method;
  std::string path;                            // Decoded, and without the query.
  std::map<std::string, std::string> headers;  // By their names in lower case.
  std::string body;
  std::string remote_address;
  int socket = -1;

  // Empty if there is none.
  std::string Header(const std::string& name) const;
};

class HttpResponse {
 public:
  struct Framing {
    int socket;
    bool keeps_alive;
    bool takes_chunks;  // False for HTTP/1.0.
    bool omits_body;    // For HEAD.
  };

  explicit HttpResponse(const Framing& framing) : framing_(framing) {}

  // `value` must have no line break.
  void AddHeader(std::string_view name, std::string_view value);

  void Send(int status, std::string_view type, std::string_view body);

  // Sends the next part of a body of unknown length, with the status 200. Blocks until the socket
  // has taken it, and returns false if the client has gone or reads nothing for a minute.
  bool Stream(std::string_view type, std::string_view part);

  // Leaves a streamed body without its end and closes the connection, so that the client sees a
  // failure.
  void Abort() { framing_.takes_chunks = framing_.keeps_alive = false; }

  const std::string& streamed_type() const { return streamed_type_; }  // Empty unless it streams.
  int status() const { return status_; }  // 0 until the response has begun.
  bool keeps_alive() const { return framing_.keeps_alive; }

  // Ends the response, and returns what the server has yet to write of it.
  std::string Finish();

 private:
  void Begin(int status, std::string_view type);

  Framing framing_;
  std::string headers_;
  std::string unsent_;
  int status_ = 0;
  std::string streamed_type_;
};

// The server's HTTP library has the phrase for each status.
std::string_view ReasonPhrase(int status);

}  // namespace hearth::gateway
