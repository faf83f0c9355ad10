// An svmpc device. Describe your rig below, and fill in readSensors and applyInputs.
// As it stands, it drives PWM on pin 9 (0 to 1; pin 4 of an ESP32) and reads A0 in volts.

#include <Arduino.h>

const char NAME[] = "arduino";  // no spaces
const long BAUD = 115200;
const int INPUTS = 1, OUTPUTS = 1;
const float LOWEST[INPUTS] = {0}, HIGHEST[INPUTS] = {1};
const float SAFE_AT_BOOT[INPUTS] = {0};  // until a host sends its own safe values

#ifdef ESP32
const int PWM_PIN = 4;  // on many, pin 9 belongs to the flash memory
float volts(int pin) { return analogReadMilliVolts(pin) / 1000.0; }  // 12 bits, calibrated
#else
const int PWM_PIN = 9;
float volts(int pin) { return analogRead(pin) * (5.0 / 1023); }  // 3.3 on a 3.3 V board
#endif

// Fill y, with NAN where a sensor has no reading. Return quickly: the watchdog waits meanwhile.
void readSensors(float y[OUTPUTS]) {
  y[0] = volts(A0);
}

// Apply u, which is within its bounds. Overwrite it if the hardware applies something else.
void applyInputs(float u[INPUTS]) {
  int duty = u[0] * 255 + 0.5;
  analogWrite(PWM_PIN, duty);
  u[0] = duty / 255.0;
}

#include "protocol.h"

void setup() {
  // Set up pins and sensors here, before the safe values are first applied.
  svmpc::begin();
}

void loop() {
  svmpc::poll();
  // While !svmpc::armed(), a knob or a loop of your own may drive through svmpc::apply(u).
}
