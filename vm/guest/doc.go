// Package guest is the init of oxpen's virtual machines. It sets the guest up, connects to the host,
// and runs each sandbox that the host asks for with the landlock backend.
//
// It holds no secret and decides nothing. The host takes it for hostile.
package guest
