#include <stdlib.h>
int main(int count, char **words) {
    int n = atoi(words[1]);
    char *cells = malloc((size_t)n * n + 1);
    cells[n * n] = 1;
    return cells[n * n] - 1;
}
