#include "common.cuh"

KERNEL mark_primes(int start, OUT(unsigned char) out, int count) {
  int i = GRID(x), n = start + i;
  if (i >= count) return;
  bool is_prime = true;
  for (int divisor = 2; divisor * divisor <= n; divisor++) {
    if (n % divisor == 0) {
      is_prime = false;
      break;
    }
  }
  out[i] = is_prime;
}
