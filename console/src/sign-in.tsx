import { keepToken } from "./api/token";
import { Empty } from "./ui/parts";

export function SignIn({ refused, onToken }: { refused: boolean; onToken: () => void }) {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const form = new FormData(event.target as HTMLFormElement);
    keepToken(String(form.get("token")).trim(), form.has("remember"));
    onToken();
  };
  return (
    <Empty title="Sign in">
      <p>
        This server needs a token with the scope <code>read</code>, or to act on alerts, <code>operate</code> or{" "}
        <code>admin</code>.
      </p>
      <form class="sign-in" onSubmit={submit}>
        <input
          name="token"
          type="password"
          aria-label="Token"
          placeholder="Token"
          pattern="[ -~]+"
          required
          autofocus
        />
        <label>
          <input name="remember" type="checkbox" /> Stay signed in on this device
        </label>
        {refused && (
          <p class="notice bad" role="alert">
            The server refused that token.
          </p>
        )}
        <button class="primary">Sign in</button>
      </form>
    </Empty>
  );
}
