// classify MODEL QUESTION CHOICE...
#include <hearth.hpp>
#include <iostream>
#include <stdexcept>

int main(int argc, char** argv) try {
  if (argc < 4) return 2;
  hearth::client::Request request{argv[1], hearth::client::Chat{{{"user", argv[2]}}}};
  request.choices.assign(argv + 3, argv + argc);
  auto client = hearth::client::Client::Connect();
  const auto answer = client ? client->Generate(request) : client.error();
  if (!answer) throw std::runtime_error(answer.error().message);
  std::cout << answer->text << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
