// A program that has embedded a Python from after our time.
#include <unistd.h>

const unsigned long Py_Version = 0x030f01f0;
char PyCode_Type[8], _PyRuntime[8];

int main(void) {
	char c = '\n';
	return write(1, &c, 1) + read(0, &c, 1);
}
