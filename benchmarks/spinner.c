// spinner TICKS PRIORITY: wakes at 1 kHz as svmpc does, and prints each lateness in ns.

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const long long SECOND = 1000000000, PERIOD = 1000000, SPIN = 200000;

static long long now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * SECOND + t.tv_nsec;
}

int main(int count, char **arguments) {
  if (count != 3) return 2;
  const int ticks = atoi(arguments[1]);
  const struct sched_param priority = {atoi(arguments[2])};
  if (sched_setscheduler(0, SCHED_FIFO, &priority)) return 1;
  long long *late = calloc(ticks, sizeof *late), due = now();
  for (int i = 0; i < ticks; i++) {
    due += PERIOD;
    const struct timespec wake = {(due - SPIN) / SECOND, (due - SPIN) % SECOND};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
    long long lateness;
    while ((lateness = now() - due) < 0) {}
    late[i] = lateness;
    due += lateness / PERIOD * PERIOD;  // skip what was missed
  }
  for (int i = 0; i < ticks; i++) printf("%lld\n", late[i]);
}
