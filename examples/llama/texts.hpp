#pragma once

#include "common/tokenizer.hpp"
#include "options.hpp"
#include "prompts.hpp"
#include "server.hpp"

namespace llama {

/// The requests, and their text on standard output, in the order of the prompts.
class Texts {
 public:
  Texts(const Options& options, Vocabulary vocabulary, const Config& config)
      : prompts_(options.prompts ? read_prompts(*options.prompts)
                                 : std::vector<Prompt>{{options.prompt.value_or(default_prompt)}}),
        as_ids_(options.ids) {
    const Tokenizer tokenizer(std::move(vocabulary));
    bytes_ = tokenizer.bytes();
    for (const auto& [text, origin] : prompts_) {
      try {
        require(text.size() <= bytes_.longest() * config.context,
                "the prompt has " + std::to_string(text.size()) +
                    " bytes, but the model's context length is " + std::to_string(config.context) +
                    " tokens; shorten the prompt");
        std::vector<int> ids = tokenizer.encode(text);
        if (ids.empty()) ids = {config.start_of_text};
        require(ids[0] >= 0,
                "the prompt has no tokens, and the model no bos_token_id; give some text");
        check_length(ids.size(), options.tokens, config.context);
        const int length = static_cast<int>(ids.size());
        requests.push_back({std::move(ids), length, length + options.tokens, options.tokens == 0});
      } catch (const BadInput& error) {
        throw BadInput(origin + error.what());
      }
    }
  }

  /// Prints what is new, up to the first request that has not finished.
  void print_news() {
    std::string text;
    for (; current_ < requests.size(); ++current_, printed_ = 0) {
      const Request& request = requests[current_];
      if (printed_ == 0) {
        printed_ = request.prompt_length;
        text += as_ids_ ? numbers_of({request.tokens.begin(), request.tokens.begin() + printed_})
                        : prompts_[current_].text;
      }
      for (; printed_ < std::ssize(request.tokens); ++printed_) {
        const int id = request.tokens[printed_];
        pending_bytes_ += as_ids_ ? ' ' + std::to_string(id) : bytes_.at(id);
      }
      text += take_text(pending_bytes_, request.finished);
      if (!request.finished) break;
      text += '\n';
    }
    if (!text.empty()) print(text);
  }

  std::vector<Request> requests;

 private:
  std::vector<Prompt> prompts_;
  bool as_ids_;
  TokenBytes bytes_;
  std::size_t current_ = 0;
  int printed_ = 0;  // of its tokens
  std::string pending_bytes_;
};

}  // namespace llama
