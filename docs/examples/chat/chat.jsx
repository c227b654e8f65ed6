// A chat page for `harness serve`. Open it as http://127.0.0.1:8000/#token=TOKEN, and add &thread=NAME for another thread.
import { Chat, useChat } from "@ai-sdk/react";
import { DefaultChatTransport, getToolName, isToolUIPart, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";
import { createRoot } from "react-dom/client";

const options = new URLSearchParams(location.hash.slice(1));
const thread = options.get("thread") ?? "main";
const url = `chat/${encodeURIComponent(thread)}`;
const headers = { Authorization: `Bearer ${options.get("token")}` };

const transport = new DefaultChatTransport({
  api: "chat",
  headers,
  // The server has the history, so only the last message is sent.
  prepareSendMessagesRequest: ({ id, messages, trigger, messageId }) => ({
    body: { id, trigger, messageId, messages: messages.slice(-1) },
  }),
});

// The protocol cannot take text back, so the server marks the step that a retry has replaced.
function withoutWithdrawn(parts) {
  const kept = [];
  for (const part of parts) {
    if (part.type === "data-withdrawn") kept.length = kept.findLastIndex((each) => each.type === "step-start");
    else kept.push(part);
  }
  return kept;
}

function Request({ approval: { id, descriptor }, respond }) {
  const isQuestion = descriptor.kind === "question";
  const submit = (event) => {
    event.preventDefault();
    const approved = event.nativeEvent.submitter.value === "yes";
    respond({ id, approved, reason: event.target.reason.value || undefined });
  };
  return (
    <>
      <pre>{[descriptor.message, ...descriptor.choices].join("\n")}</pre>
      <form onSubmit={submit}>
        <input type="text" name="reason" aria-label={isQuestion ? "Your answer" : "A note"} required={isQuestion} />
        <button value="yes">{isQuestion ? "Answer" : "Approve"}</button>
        <button value="no" formNoValidate>{isQuestion ? "Skip" : "Deny"}</button>
      </form>
    </>
  );
}

function Part({ part, respond }) {
  if (part.type === "text" || part.type === "reasoning") return <p className={part.type}>{part.text}</p>;
  if (part.type === "data-steering") return <p className="user">{part.data.text}</p>;
  if (part.type === "file") return part.mediaType.startsWith("image/") ? <img src={part.url} alt="" /> : <p>{part.filename}</p>;
  if (!isToolUIPart(part)) return null;
  return (
    <div className="call">
      <p>{getToolName(part)} {JSON.stringify(part.input)}</p>
      {part.state === "approval-requested" && <Request approval={part.approval} respond={respond} />}
      <pre>{part.state === "output-denied" ? "Denied." : (part.output ?? part.errorText)}</pre>
    </div>
  );
}

function Page({ state, resume }) {
  const chat = useChat({ chat: state, resume });
  const isBusy = chat.status === "submitted" || chat.status === "streaming";
  const send = async (event) => {
    event.preventDefault();
    const { text, files } = event.target;
    const sending = isBusy
      ? fetch(`${url}/steer`, { method: "POST", headers, body: JSON.stringify({ text: text.value }) })
      : chat.sendMessage({ text: text.value, files: files.files });
    text.value = "";
    await sending;
    files.value = "";
  };
  return (
    <>
      {chat.messages.map((message) => (
        <div key={message.id} className={message.role}>
          {withoutWithdrawn(message.parts).map((part, index) => (
            <Part key={index} part={part} respond={chat.addToolApprovalResponse} />
          ))}
        </div>
      ))}
      {chat.error && <p role="alert">{chat.error.message} <button onClick={() => chat.resumeStream()}>Reconnect</button></p>}
      <form onSubmit={send} data-status={chat.status}>
        <input type="text" name="text" aria-label="Message" autoComplete="off" required autoFocus />
        <button>Send</button>
        {isBusy && <button type="button" onClick={() => fetch(`${url}/cancel`, { method: "POST", headers })}>Stop</button>}
        <input type="file" name="files" aria-label="Attachments" multiple />
      </form>
    </>
  );
}

fetch(url, { headers }).then(async (response) => {
  const body = await response.json();
  const root = createRoot(document.querySelector("main"));
  if (!response.ok) return root.render(<p role="alert">{body.detail} Add #token=TOKEN to the address.</p>);
  // Made here and not by useChat, which would add a replayed answer to the part that it has after a reconnect.
  const sendAutomaticallyWhen = lastAssistantMessageIsCompleteWithApprovalResponses;
  const state = new Chat({ id: thread, messages: body, transport, sendAutomaticallyWhen });
  root.render(<Page state={state} resume={!body.at(-1)?.metadata?.stop} />);
});
