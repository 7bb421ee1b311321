// The codes of a pool's rows, in blocks, and how rows and queries are coded. See common/sketch.h.
#pragma once

#include "cpu/axes.h"
#include "cpu/frame.h"
#include "cpu/tile.h"

namespace romo::cpu {
namespace {

// Some consecutive blocks of a sketch.
struct Blocks {
  uint32_t* codes;
  float *steps, *bases;  // per row
};

class Sketch {
 public:
  // Of the rows' projections onto `axes`, if there are any.
  Sketch(const Pool& pool, const Frame& frame, bool shorts, Padded axes = {})
      : pool(pool),
        frame(frame),
        shorts(shorts),
        axes(std::move(axes)),
        columns(this->axes.rows ? this->axes.rows + has_remainder() : frame.width),
        words(ceil_div(columns, shorts ? 2 : 4)),
        blocks_(ceil_div(pool.rows.rows, kBlockRows)),
        codes_(blocks_ * kBlockRows * words),
        steps_(blocks_ * kBlockRows),
        bases_(blocks_ * kBlockRows) {
    std::mutex mutex;
    const double cycles = 100 + frame.width * (1 + this->axes.rows / kFloats);
    run_ranges(blocks_, kBlockRows * cycles, [&](int64_t begin, int64_t end) {
      const float worst = shorts ? code_blocks<ShortCodes>(begin, end)  //
                                 : code_blocks<ByteCodes>(begin, end);
      const std::lock_guard<std::mutex> lock(mutex);
      error = std::max(error, worst);
    });
    for (int64_t r = 0; r < blocks_ * kBlockRows; ++r) {
      bases_[r] = row_base(pool.similarity, steps_[r], bases_[r], error);
    }
  }

  // From the block that starts with this row.
  Blocks at(int64_t row) const { return {codes_.at(row * words), steps_.at(row), bases_.at(row)}; }

  // Copies any rows into blocks of their own. The last block repeats the last row.
  void gather(const int32_t* rows, int64_t count, Blocks out) const {
    for (int64_t i = 0; i < round_up(count, kBlockRows); ++i) {
      const int64_t r = rows[std::min(i, count - 1)];
      const uint32_t* from = codes_.at(first_word(r));
      uint32_t* to = out.codes + first_word(i);
      for (int64_t w = 0, n = words; w < n; ++w) to[w * kBlockRows] = from[w * kBlockRows];
      out.steps[i] = steps_[r], out.bases[i] = bases_[r];
    }
  }

  // Codes `count` rows: place(i, floats) frames one, and take(i, Code, words) receives it.
  template <class Codes, class Place, class Take>
  void code(int64_t count, CodeLimits limits, Place place, Take take) const {
    const int64_t at_once = axes.rows ? kTileRows : 1;
    const Padded framed(at_once, frame.width), projected(axes.rows ? at_once : 0, columns);
    const Buffer<uint32_t> out(round_up(words, kFloats));
    std::fill_n(out.at(0), round_up(words, kFloats), 0);
    for (int64_t first = 0; first < count; first += at_once) {
      const int64_t some = std::min(at_once, count - first);
      for (int64_t i = 0; i < some; ++i) place(first + i, framed[i]);
      if (axes.rows) multiply_rows(framed, 0, axes, projected);
      for (int64_t i = 0; i < some; ++i) {
        const float doubt = axes.rows ? complete_projection(framed[i], projected[i]) : 0;
        const float* row = axes.rows ? projected[i] : framed[i];
        take(first + i, round_off<Codes>(row, doubt, limits, out.at(0)), out.at(0));
      }
    }
  }

  int64_t bytes() const { return codes_.bytes() + steps_.bytes() + bases_.bytes() + axes.bytes(); }

  const Pool& pool;
  const Frame& frame;
  const bool shorts;
  const Padded axes;
  const int64_t columns, words;
  float error = 0;  // the largest Code::error of any row

 private:
  bool has_remainder() const { return pool.similarity == Similarity::kInner; }
  int64_t first_word(uint64_t row) const {
    return row / kBlockRows * kBlockRows * words + row % kBlockRows;
  }

  // Returns the largest error. The last block repeats the last row.
  template <class Codes>
  float code_blocks(int64_t begin, int64_t end) {
    const int64_t first = begin * kBlockRows, last = pool.rows.rows - 1;
    float worst = 0;
    code<Codes>((end - begin) * kBlockRows, Codes::kOfRows,
                [&](int64_t i, float* out) { frame.place_row(std::min(first + i, last), out); },
                [&](int64_t i, Code coded, const uint32_t* code) {
                  steps_[first + i] = coded.step, bases_[first + i] = coded.squared_length;
                  worst = std::max(worst, coded.error);
                  uint32_t* out = codes_.at(first_word(first + i));
                  for (int64_t w = 0, n = words; w < n; ++w) {
                    out[w * kBlockRows] = code[w] ^ Codes::Dots::kRowBias;
                  }
                });
    return worst;
  }

  // Adds the remainder's column, and returns how far float32 may have put the projection off.
  float complete_projection(const float* framed, float* projected) const {
    const float squared = dot(framed, framed, frame.stride);
    const float share = std::sqrt(axes.rows) * product_rounding(frame.width);
    if (has_remainder()) {
      projected[axes.rows] = 0;
      const float missed = squared - dot(projected, projected, round_up(columns, kFloats));
      projected[axes.rows] = std::sqrt(std::max(missed, 0.f) + 4 * share * squared + kUnderflow);
    }
    return share * std::sqrt(squared);
  }

  // The longest of the sets of columns that share a 16-bit sum: in a span, half of every word.
  float longest_half_span(const float* row) const {
    constexpr int64_t kColumns = 4 * ByteCodes::kSpan;
    float longest = 0;
    for (int64_t first = 0; first < columns; first += kColumns) {
      Floats squares{};
      for (int64_t c = first; c < std::min(columns, first + kColumns); c += kFloats) {
        squares += load<Floats>(row + c) * load<Floats>(row + c);
      }
      const Floats low = (lane_numbers() & 2) == 0 ? squares : Floats{};
      longest = std::max({longest, sum(low), sum(squares - low)});
    }
    return std::sqrt(longest);
  }

  template <class Codes>
  Code round_off(const float* row, float doubt, CodeLimits limits, uint32_t* out) const {
    Floats squares{}, largest{};
    for (int64_t c = 0; c < columns; c += kFloats) {
      const Floats x = load<Floats>(row + c);
      squares += x * x, largest = max(largest, max(x, -x));
    }
    if (!(sum(squares) + doubt < kFarOut)) return std::fill_n(out, words, 0), Code::unknown();
    // Rounding lengthens a half span's 32 columns by under 3, and the doubt is at most 1/4 step.
    const float for_spans = limits.half_span ? longest_half_span(row) / (limits.half_span - 3) : 0;
    const float step = code_step(-smallest(-largest), sum(squares), columns, limits.largest,
                                 std::max(for_spans, 4 * doubt));
    constexpr float kRounder = 0x1.8p23f;  // adding it leaves no bits for a fraction
    const float per_step = 1 / step;
    Floats missed{};
    Ints length{};
    for (int64_t c = 0, n = columns; c < n; c += kFloats) {
      const Floats steps = load<Floats>(row + c) * per_step, whole = (steps + kRounder) - kRounder;
      const Ints code = __builtin_convertvector(whole, Ints);
      store_narrowed(reinterpret_cast<typename Codes::Column*>(out) + c, code);
      missed += (steps - whole) * (steps - whole), length += code * code;
    }
    Code coded = Code::of(step, sum(length), sum(missed), columns);
    coded.error += doubt * per_step;
    return coded;
  }

  const int64_t blocks_;
  const Buffer<uint32_t> codes_;
  const Buffer<float> steps_, bases_;
};

}  // namespace
}  // namespace romo::cpu
