package main

// void spin_in_c(void);
// void call_back(void);
// void call_back_on_thread(void);
import "C"

var callback func()

//export enterGo
func enterGo() { callback() }

func init() {
	callC = func() { C.spin_in_c() }
	throughC = func(f func()) {
		callback = f
		C.call_back()
	}
	onThreadOfC = func(f func()) {
		callback = f
		C.call_back_on_thread()
	}
}
