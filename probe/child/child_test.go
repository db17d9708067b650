package child

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
)

func TestMain(m *testing.M) {
	Main("echo-child", func() { _, _ = io.Copy(os.Stdout, os.Stdin) })
	os.Exit(m.Run())
}

func TestAChildAnswersAndEndsWithItsOrders(t *testing.T) {
	c, err := Start(&exec.Cmd{Args: []string{"echo-child"}})
	if err != nil {
		t.Fatal(err)
	}
	fmt.Fprintln(c.Orders, "hello")
	got, err := c.Answers.ReadString('\n')
	if c.End(); got != "hello\n" || !c.ProcessState.Success() {
		t.Errorf("got %q, %v and %v", got, err, c.ProcessState)
	}
}

func TestNoChildStartsThatWouldRunTheWholeProgram(t *testing.T) {
	if _, err := Start(&exec.Cmd{Args: []string{"stranger"}}); err == nil {
		t.Error("it started")
	}
}
