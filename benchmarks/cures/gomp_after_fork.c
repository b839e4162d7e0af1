/* A forked child enters a parallel region, and waits for threads that only its parent has. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static long total(void) {
    long sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (long i = 0; i < 100000; i++) sum += i;
    return sum;
}

int main(void) {
    long expected = total();
    if (fork() == 0) _exit(total() != expected);
    int status;
    wait(&status);
    puts(status ? "MISMATCH" : "agreed");
    return status != 0;
}
