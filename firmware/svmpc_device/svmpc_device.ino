// An svmpc device. Describe your rig below, and fill in readSensors and applyInputs.
// As it stands, it drives PWM on pin 9 (0 to 1) and reads A0 (0 to 5 V).

#include <Arduino.h>

const char NAME[] = "arduino";  // no spaces
const long BAUD = 115200;
const int INPUTS = 1, OUTPUTS = 1;
const float LOWEST[INPUTS] = {0}, HIGHEST[INPUTS] = {1};
const float SAFE_AT_BOOT[INPUTS] = {0};  // until a host sends its own safe values

// Fill y, with NAN where a sensor has no reading. Return quickly: the watchdog waits meanwhile.
void readSensors(float y[OUTPUTS]) {
  y[0] = analogRead(A0) * (5.0 / 1023);
}

// Apply u, which is within its bounds. Overwrite it if the hardware applies something else.
void applyInputs(float u[INPUTS]) {
  int duty = u[0] * 255 + 0.5;
  analogWrite(9, duty);
  u[0] = duty / 255.0;
}

#include "protocol.h"

void setup() {
  // Set up pins and sensors here, before the safe values are first applied.
  svmpc::begin();
}

void loop() {
  svmpc::poll();
}
