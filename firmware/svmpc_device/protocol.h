// The device's side of the svmpc wire protocol, version 1, with its watchdog.
// The sketch defines the rig's constants, readSensors and applyInputs before including this.

#pragma once

#include "restart.h"

namespace svmpc {

const size_t MAX_FRAME = 512;       // bytes, with the line feed
const size_t CHECK = 5;             // bytes of "*CCCC"
const float MAX_WATCHDOG = 2e9;     // ms; half the range of millis()
const char DIGITS[] = "0123456789";

uint16_t crcStep(uint16_t crc, uint8_t byte) {  // CRC-16/CCITT-FALSE, starting from 0xFFFF
  crc ^= (uint16_t)byte << 8;
  for (int bit = 0; bit < 8; bit++) crc = crc & 0x8000 ? (crc << 1) ^ 0x1021 : crc << 1;
  return crc;
}

void formatCheck(uint16_t crc, char text[CHECK + 1]) {
  text[0] = '*';
  for (int i = 4; i > 0; i--, crc >>= 4) text[i] = "0123456789ABCDEF"[crc & 15];
  text[CHECK] = 0;
}

// One frame, written straight to the port, and finished when it goes out of scope.
class Answer : public Print {
  uint16_t crc = 0xFFFF;

 public:
  Answer(char kind, uint16_t number) {
    print(kind);
    field(number);
  }

  ~Answer() {
    char check[CHECK + 1];
    formatCheck(crc, check);
    Serial.print(check);
    Serial.write('\n');
  }

  size_t write(uint8_t byte) override {
    crc = crcStep(crc, byte);
    return Serial.write(byte);
  }

  template <typename T>
  void field(T value) {
    print(' ');
    print(value);
  }

  void numbers(const float *values, int count) {
    for (int i = 0; i < count; i++) {
      float x = isinf(values[i]) ? NAN : values[i];
      int exponent = 0;  // print() has fixed decimals, and gives up above 4e9
      for (; fabs(x) >= 1e6; exponent += 3) x /= 1000;
      for (; x != 0 && fabs(x) < 0.1; exponent -= 3) x *= 1000;
      print(' ');
      print(x, 6);
      if (exponent) {
        print('e');
        print(exponent);
      }
    }
  }
};

// A G, W or X that has acted, kept so that a repeat of it does not act again.
struct Command {
  char kind;
  uint16_t number;  // 0: none
  float values[1 + INPUTS];
};

float safe[INPUTS], applied[INPUTS];  // a safe value of NAN holds its input
const char *refusal;  // what a W is told; null while armed
uint32_t watchdog, fedAt, readAt;  // ms; a watchdog of 0 never fires
uint16_t readNumber;
Command armedBy, written;
char line[MAX_FRAME + 1];  // with room for a carriage return and a terminator
size_t length;

void apply(const float *u) {
  for (int i = 0; i < INPUTS; i++) applied[i] = constrain(u[i], LOWEST[i], HIGHEST[i]);
  applyInputs(applied);
}

bool armed() { return !refusal; }

void goSafe(const char *reason) {
  float u[INPUTS];
  for (int i = 0; i < INPUTS; i++) u[i] = isnan(safe[i]) ? applied[i] : safe[i];
  apply(u);
  refusal = reason;
  watchdog = readNumber = armedBy.number = written.number = 0;
}

// The functions that return text return the reason for a refusal, or null.

// A space precedes each field. All but the first `numeric` may be "hold".
const char *parse(char *fields, Command &command, int count, int numeric) {
  int spaces = 0;
  for (char *c = fields; *c; c++) spaces += *c == ' ';
  if (spaces != count) return "arity";
  for (int i = 0; i < count; i++) {
    if (i >= numeric && !strncmp(fields, " hold", 5) && (!fields[5] || fields[5] == ' ')) {
      command.values[i] = NAN;
      fields += 5;
      continue;
    }
    char *start = fields + 1, *end = start + strspn(start, "0123456789+-.eE");
    float x = command.values[i] = strtod(start, &fields);
    if (end == start || fields != end || (*end && *end != ' ') || !isfinite(x)) return "value";
  }
  return nullptr;
}

bool repeats(const Command &command, const Command &last, int count) {
  return command.kind == last.kind && command.number == last.number &&
         !memcmp(command.values, last.values, count * sizeof(float));
}

bool stale(uint16_t number, uint32_t limit) {
  return number != readNumber || (limit && millis() - readAt > limit);
}

const char *arm(uint16_t number, char *fields) {
  Command command = {'G', number, {}};
  const char *wrong = parse(fields, command, 1 + INPUTS, 1);
  if (wrong || !repeats(command, armedBy, 1 + INPUTS)) {
    if (armed()) return "busy";
    if (wrong) return wrong;
    const float ms = command.values[0], *values = command.values + 1;
    if (ms < 0 || ms > MAX_WATCHDOG) return "value";
    for (int i = 0; i < INPUTS; i++)
      if (values[i] < LOWEST[i] || values[i] > HIGHEST[i]) return "value";
    if (stale(number, ceil(ms))) return "stale";
    memcpy(safe, values, sizeof safe);
    watchdog = ceil(ms);
    fedAt = millis();
    refusal = nullptr;
    armedBy = command;
  }
  Answer answer('G', number);
  return nullptr;
}

void noteRead(uint16_t number) {
  if (number != readNumber) written.number = 0;
  readNumber = number;
  readAt = millis();
}

// An X is a W with the number before its own, and then an R.
const char *drive(char kind, uint16_t number, char *fields) {
  if (refusal) return refusal;
  Command command = {kind, number, {}};
  if (const char *wrong = parse(fields, command, INPUTS, INPUTS)) return wrong;
  if (!repeats(command, written, INPUTS)) {
    const uint16_t before = number > 1 ? number - 1 : 65535;
    if (stale(kind == 'X' ? before : number, watchdog)) return "stale";
    apply(command.values);
    fedAt = millis();
    if (kind == 'X') noteRead(number);
    written = command;
  }
  float y[OUTPUTS];
  if (kind == 'X') readSensors(y);
  Answer answer(kind == 'X' ? 'Z' : 'A', number);
  answer.numbers(applied, INPUTS);
  if (kind == 'X') answer.numbers(y, OUTPUTS);
  return nullptr;
}

const char *act(char kind, uint16_t number, char *fields) {
  if (kind == 'G') return arm(number, fields);
  if (kind == 'W' || kind == 'X') return drive(kind, number, fields);
  if (kind != 'H' && kind != 'R' && kind != 'I' && kind != 'S') return "command";
  if (*fields) return "arity";
  if (kind == 'H') {
    Answer answer('H', number);
    answer.field(1);
    answer.field(INPUTS);
    answer.field(OUTPUTS);
    answer.field("realtime");
    answer.field(NAME);
  } else if (kind == 'R') {
    float y[OUTPUTS];
    readSensors(y);
    noteRead(number);
    Answer('Y', number).numbers(y, OUTPUTS);
  } else if (kind == 'I') {
    Answer('U', number).numbers(applied, INPUTS);
  } else {
    goSafe("unarmed");
    Answer answer('S', number);
  }
  return nullptr;
}

// Cuts the line down to its body, if it is an undamaged frame.
bool unframe() {
  if (length > MAX_FRAME) return false;
  if (length && line[length - 1] == '\r') length--;
  if (length < CHECK || length >= MAX_FRAME) return false;
  length -= CHECK;
  uint16_t crc = 0xFFFF;
  for (size_t i = 0; i < length; i++) crc = crcStep(crc, line[i]);
  char check[CHECK + 1];
  formatCheck(crc, check);
  if (memcmp(line + length, check, CHECK)) return false;
  line[length] = 0;
  return strlen(line) == length;
}

void answerFrame() {
  char *space = strchr(line, ' '), *digits = space ? space + 1 : line + length;
  char *fields = digits + strspn(digits, DIGITS);
  unsigned long number = strtoul(digits, nullptr, 10);
  if (fields == digits || (*fields && *fields != ' ') || number > 65535) number = 0;
  const char *reason = number && space == line + 1 ? act(line[0], number, fields) : "command";
  if (reason) Answer('E', number).field(reason);
}

void begin() {
  memcpy(safe, SAFE_AT_BOOT, sizeof safe);
  goSafe("unarmed");
  Serial.begin(BAUD);
  startHangTimer();
}

// Takes one byte a call, so that a flood of bytes cannot hold up the watchdog.
void poll() {
  feedHangTimer();
  if (watchdog && millis() - fedAt >= watchdog) goSafe("watchdog");
  int byte = Serial.read();
  if (byte == '\n') {
    if (unframe()) answerFrame();
    length = 0;
  } else if (byte >= 0 && length <= MAX_FRAME) {
    line[length++] = byte;
  }
}

}  // namespace svmpc
