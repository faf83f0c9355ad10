// Runs an Uno's ELF file under simavr, no faster than real time. Its UART is the file descriptor
// given, and pin 9's PWM drives a first-order lag of gain 4 V whose voltage is on A0.
// Each change of the duty (0 to 255) is printed, after the board's time in seconds.
// A third argument names a bootloader's HEX file, at which every reset then starts.

#include <avr_adc.h>
#include <avr_uart.h>
#include <sim_avr.h>
#include <sim_elf.h>
#include <sim_hex.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { HERTZ = 16000000, SLICE = HERTZ / 2000, PORTB = 0x25, TCCR1A = 0x80, OCR1AL = 0x88 };
static const double LAG = 0.05, GAIN = 4.0;  // s, V
static int port, full;

static void transmit(avr_irq_t *irq, uint32_t value, void *unused) {
  unsigned char byte = value;
  if (write(port, &byte, 1) != 1) perror("transmit");
}

static void flow(avr_irq_t *irq, uint32_t value, void *is_full) { full = is_full != NULL; }

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int count, char **arguments) {
  elf_firmware_t firmware = {0};
  if (count < 3 || elf_read_firmware(arguments[1], &firmware)) return 2;
  port = atoi(arguments[2]);
  avr_t *avr = avr_make_mcu_by_name("atmega328p");
  avr_init(avr);
  avr_load_firmware(avr, &firmware);
  if (count > 3) {
    uint32_t size, start;
    uint8_t *bootloader = read_ihex_file(arguments[3], &size, &start);
    avr_loadcode(avr, bootloader, size, start);
    avr->reset_pc = start;
    avr->codeend = avr->flashend;
  }
  avr->frequency = HERTZ;
  avr->vcc = avr->avcc = avr->aref = 5000;
  uint32_t flags = 0;  // neither echo to the console nor sleep while the sketch polls
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &flags);
  avr_irq_t *uart = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), 0);
  avr_irq_register_notify(uart + UART_IRQ_OUTPUT, transmit, NULL);
  avr_irq_register_notify(uart + UART_IRQ_OUT_XON, flow, NULL);
  avr_irq_register_notify(uart + UART_IRQ_OUT_XOFF, flow, &full);
  avr_irq_t *adc = avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_ADC0);

  double volts = 0, time = 0, step = (double)SLICE / HERTZ, due = now();
  int shown = -1;
  for (pid_t parent = getppid(); getppid() == parent; time += step) {
    for (avr_cycle_count_t end = avr->cycle + SLICE; avr->cycle < end;) {
      int state = avr_run(avr);
      if (state == cpu_Done || state == cpu_Crashed) return 1;
    }
    unsigned char byte;
    while (!full && read(port, &byte, 1) == 1) avr_raise_irq(uart + UART_IRQ_INPUT, byte);
    // analogWrite turns the timer's output off for 0 and 255, and sets the pin instead.
    int duty = avr->data[TCCR1A] & 0x80 ? avr->data[OCR1AL] : avr->data[PORTB] & 2 ? 255 : 0;
    if (duty != shown) {
      printf("duty %.4f %d\n", time, shown = duty);
      fflush(stdout);
    }
    volts += (GAIN * duty / 255 - volts) * step / LAG;
    avr_raise_irq(adc, volts * 1000);
    double ahead = (due += step) - now();
    if (ahead > 0) usleep(ahead * 1e6);
    else due = now();
  }
  return 0;
}
