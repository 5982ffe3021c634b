// The functions of `Passes`.
#pragma once

#include "simd/backward.h"
#include "simd/decoder.h"

namespace diplo::kernel {
namespace {

void require(bool holds, const char* fault) {
  if (!holds) throw std::invalid_argument(fault);
}

void score(const Network& network, const Request& request, float* logits, float* values) {
  Forward forward(network, request, false);
  const std::vector<RelationMask> no_relations(request.most_candidates);
  Matrix scores(1, packs_for(request.most_candidates));
  for (int board = 0; board < request.nb_boards; ++board) {
    forward.encode(board, values);
    const int count = static_cast<int>(forward.board.orders.size());
    forward.score(forward.board.option_orders.data(), no_relations.data(), count, scores[0]);
    for (int order = 0; order < count; ++order) {
      logits[order] = scores.floats(0)[order] / network.temperature;
    }
    logits += request.most_candidates;
    values += kPowers;
  }
}

void draw(const Network& network, const Request& request, const Draws& draws, float* values) {
  Forward forward(network, request, false);
  Decoder decoder(network, request, forward);
  const float* temperatures = draws.temperatures;
  for (int board = 0; board < request.nb_boards; ++board, values += kPowers) {
    forward.encode(board, values);
    for (int set = 0; set < request.nb_sets; ++set) {
      const float temperature = *temperatures++;
      require(temperature >= 0 && temperature <= std::numeric_limits<float>::max(),
              "the input 'temperature' should be finite, and 0 or more");
      for (int power = 0; power < kPowers; ++power) {
        if (forward.board.steps[power].empty()) continue;
        decoder.begin_set();
        ptrdiff_t place = request.first_step(board, set, power);
        for (const Step step : forward.board.steps[power]) {
          const float uniform = draws.uniforms[place];
          require(uniform >= 0 && uniform <= 1, "the input 'uniforms' should be from 0 to 1");
          const Decoder::Choice choice = decoder.draw(step, temperature, uniform);
          decoder.choose(step, choice.option);
          draws.choices[place] = choice.option;
          draws.log_probs[place++] = choice.log_prob;
        }
      }
    }
  }
}

// Calls visit(step, chosen order) for each scored step, once the decoder has the orders before it.
template <typename Visit>
void follow(const Lesson& lesson, const Request& request, int index, const Board& board,
            Decoder& decoder, Visit visit) {
  for (int set = 0; set < request.nb_sets; ++set) {
    for (int power = 0; power < kPowers; ++power) {
      decoder.begin_set();
      ptrdiff_t place = request.first_step(index, set, power);
      const ptrdiff_t end = place + request.most_steps;
      for (const Step step : board.steps[power]) {
        const int option = lesson.choices[place];
        require(option >= 0 && option < step.size, "the input 'choices' is outside its step");
        if (lesson.is_scored[place++]) visit(step, decoder.order_of(step, option));
        decoder.choose(step, option);
      }
      for (; place < end; ++place) {
        require(!lesson.is_scored[place], "the input 'is_scored' marks a step that is not real");
      }
    }
  }
}

void offer(const Network& network, const Request& request, const Lesson& lesson, Offers& offers,
           float* values) {
  Forward forward(network, request, false);
  Decoder decoder(network, request, forward);
  for (int board = 0; board < request.nb_boards; ++board, values += kPowers) {
    forward.encode(board, values);
    follow(lesson, request, board, forward.board, decoder, [&](Step step, int chosen) {
      const float* offered = decoder.offer(step);
      offers.logits.insert(offers.logits.end(), offered, offered + step.size);
      offers.surprises.push_back(
          forward.forecast.surprise(forward.board.orders[chosen], forward.board.position));
    });
  }
}

// It runs each board forward again, which is quicker than to fetch all their layers from memory.
void add_gradient(const Network& network, const Request& request, const Lesson& lesson,
                  const Slopes& slopes, Weights& gradient) {
  constexpr char kMisfit[] = "there should be one slope for each logit and each surprise";
  Forward forward(network, request, true);
  Decoder decoder(network, request, forward);
  Backward backward(network, forward, gradient);
  size_t nb_used = 0, nb_steps = 0;
  for (int board = 0; board < request.nb_boards; ++board) {
    ByPower<float> values;
    forward.encode(board, values.data());
    follow(lesson, request, board, forward.board, decoder, [&](Step step, int chosen) {
      require(nb_used + step.size <= slopes.nb_logits && nb_steps < slopes.nb_surprises, kMisfit);
      backward.add_surprise(chosen, slopes.surprises[nb_steps++]);
      const RelationMask* relations = decoder.relate(step);
      for (int option = 0; option < step.size; ++option) {
        const float slope = slopes.logits[nb_used++] / network.temperature;
        if (slope == 0 || decoder.is_closed(step, option)) continue;
        backward.add_logit(decoder.order_of(step, option), relations[option], slope);
      }
    });
    backward.finish_board(slopes.values + static_cast<ptrdiff_t>(board) * kPowers);
  }
  require(nb_used == slopes.nb_logits && nb_steps == slopes.nb_surprises, kMisfit);
}

}  // namespace
}  // namespace diplo::kernel
