// On AVR boards, restarts a sketch that has hung for 2 s, so that it boots at its safe values.

#pragma once

#ifdef __AVR__
#include <avr/wdt.h>
#endif

namespace svmpc {

#if defined(__AVR__) && defined(WDTCSR)

// After its own reset the timer stays on, at 16 ms: too short for most sketches to start.
__attribute__((constructor)) void stopHangTimer() {
  MCUSR = 0;
  wdt_disable();
}

void startHangTimer() {
  wdt_enable(WDTO_2S);
#ifndef USBCON  // native USB needs a true reset, and those boards' bootloader survives one
  WDTCSR |= _BV(WDIE);
#endif
}

// A Leonardo's core shortens the timer to reset for an upload. Feeding it then would prevent that.
void feedHangTimer() {
  if (WDTCSR & _BV(WDP2)) wdt_reset();
}

#ifndef USBCON
// The old bootloader of a Nano or Pro Mini would be reset at 16 ms for ever. So release the pins
// as a reset does, and start again without it. A hang with interrupts off still gets the reset.
ISR(WDT_vect) {
  for (uint8_t pin = 0; pin < NUM_DIGITAL_PINS; pin++) {
    pinMode(pin, INPUT);
    digitalWrite(pin, LOW);  // this also ends its PWM
  }
  asm volatile("ijmp" ::"z"(0));
}
#endif

#elif defined(__AVR__)

void startHangTimer() { wdt_enable(WDTO_2S); }
void feedHangTimer() { wdt_reset(); }

#else

void startHangTimer() {}
void feedHangTimer() {}

#endif

}  // namespace svmpc
